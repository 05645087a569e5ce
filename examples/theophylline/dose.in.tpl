4.40
{absorption} {elimination} {volume}
0.27 0.52 1.00 1.92 3.50 5.02 7.03 9.00 12.00 24.30
