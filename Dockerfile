# The arraywise server. See docs/server.md; this file has not yet been built by the project's CI.
FROM python:3.11-slim

# The source is mounted rather than copied, so that it stays out of the image.
RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt /source

# Compiled kernels go to a folder that the user can write; a volume there keeps them.
RUN useradd --create-home --uid 10001 arraywise \
    && install -d -o arraywise /var/cache/arraywise
USER 10001
ENV NUMBA_CACHE_DIR=/var/cache/arraywise ARRAYWISE_LISTEN=0.0.0.0:50051

EXPOSE 50051
ENTRYPOINT ["arraywise"]
CMD ["serve"]
