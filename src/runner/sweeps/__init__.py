"""Many runs that answer one question: which setting to use."""
