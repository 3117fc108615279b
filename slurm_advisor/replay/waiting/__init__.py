"""Why jobs waited: one sweep of a record, for `replay`, `report`, `calibrate` and `impact`."""
