#!/bin/sh
# Spark takes its secret from a file or a command line, and anyone can read a command line.
set -eu
if [ -n "${SPARK_SECRET:-}" ]; then
  SPARK_CONF_DIR=$(mktemp -d)
  printf '%s\n' "spark.authenticate true" "spark.authenticate.secret $SPARK_SECRET" "spark.master.rest.enabled false" \
    "spark.ui.killEnabled false" >"$SPARK_CONF_DIR/spark-defaults.conf"
  # Other containers can reach this container's IP address, but may not resolve its hostname.
  SPARK_LOCAL_HOSTNAME=$(hostname -i | cut -d ' ' -f 1)
  export SPARK_CONF_DIR SPARK_LOCAL_HOSTNAME
fi
exec "$@"
