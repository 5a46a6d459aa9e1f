"""Reading and writing: audio, tables, label files, class lists, and safe writes."""
