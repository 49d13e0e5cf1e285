"""The release gate: is model or agent B shown to be about as safe as A?"""
