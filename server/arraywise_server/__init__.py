"""The engine that every call passes through, and the gRPC server around it."""
