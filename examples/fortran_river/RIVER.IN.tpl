OXYGEN SAG BELOW THE OUTFALL
{decay:F10.4}{reaeration:F10.4}{load:F10.4}    1.0000
   16    0.5000    9.1000
