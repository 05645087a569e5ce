"""Pictures and tables, from plain arrays. A picture is drawn on the figure that it is given."""
