"""Events, class lists, label files, and their encoding as multi-ACCDOA."""
