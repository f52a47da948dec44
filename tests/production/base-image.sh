#!/bin/sh
# Makes a base image from Debian's packages, for a machine that reaches no image registry.
# It trusts the certificate authorities that this machine trusts. Usage: base-image.sh NAME
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mmdebstrap --quiet --variant=essential --include=python3,python3-venv,ca-certificates,libstdc++6 \
    bookworm "$work/root.tar"
bundle=/etc/ssl/certs/ca-certificates.crt
container=$(buildah from scratch)
buildah add --quiet "$container" "$work/root.tar" /
buildah copy --quiet "$container" "$bundle" "$bundle"
buildah config --env PATH=/usr/local/bin:/usr/bin:/bin --env "SSL_CERT_FILE=$bundle" \
    --env "PIP_CERT=$bundle" "$container"
buildah commit --quiet --rm "$container" "$1"
