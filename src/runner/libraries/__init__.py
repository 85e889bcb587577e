"""What code is made of: installed libraries, source files, and all that a module can reach."""
