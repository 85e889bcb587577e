"""The hooks through which every task, engine, kind of input and tracker comes in, ours too."""
