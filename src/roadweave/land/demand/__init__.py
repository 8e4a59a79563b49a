"""Travel demand in each of its forms, as trips by zone and hour."""
