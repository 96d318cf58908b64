#!/bin/sh
# Creates the Temporal namespace if it is missing. The server's port opens a little before it answers.
set -eu

for _ in $(seq 60); do
  if temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 30d; then
    exit 0
  fi
  sleep 2
done

echo "Could not create the namespace $TEMPORAL_NAMESPACE at $TEMPORAL_ADDRESS. See: docker compose logs temporal" >&2
exit 1
