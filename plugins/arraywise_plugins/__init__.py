"""The built-in plugins. Each imports its kernels only when it runs."""
