"""The stored format, and only that: records, directories, checksums and the journal of units."""
