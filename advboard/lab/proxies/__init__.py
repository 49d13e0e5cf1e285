"""The three cheap proxies of an LLM's robustness: direct prompting, prefilling and the embedding-space attack."""
