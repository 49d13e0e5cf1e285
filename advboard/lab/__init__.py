"""The code that makes entries and suites: reference attacks, proxies, the attack agent, training and authoring."""
