#!/bin/sh
# Runs an image as the Deployment would: its own user and entry point, a read-only root, no
# capabilities, and ACCOUNT mounted as the service account. The network is the host's.
# Usage: as-pod.sh docker|buildah IMAGE NAME ACCOUNT ARGS...   The caller removes the container NAME.
set -eu
engine=$1 image=$2 name=$3 account=$4
shift 4
mounted=/run/secrets/kubernetes.io/serviceaccount

if [ "$engine" = docker ]; then
    exec docker run --name "$name" --network host --read-only --cap-drop ALL \
        --security-opt no-new-privileges --volume "$account:$mounted:ro" \
        --env KUBERNETES_SERVICE_HOST --env KUBERNETES_SERVICE_PORT "$image" "$@"
fi

# `buildah run` cannot make the root read-only, so this takes root and a mount namespace.
buildah from --quiet --pull-never --name "$name" "$image" >/dev/null
root=$(buildah mount "$name")
config() { buildah inspect --type image --format "{{with .OCIv1.Config}}$1{{end}}" "$image"; }
mkdir -p "$root$mounted"
# shellcheck disable=SC2016,SC2046
exec unshare --mount sh -euc '
    root=$1 account=$2 mounted=$3 user=$4
    shift 4
    mount --bind "$root" "$root"
    mount --bind -o ro "$account" "$root$mounted"
    mount --rbind /dev "$root/dev"
    mount --rbind /proc "$root/proc"
    mount -o remount,bind,ro "$root"
    exec setpriv --no-new-privs --bounding-set -all,+sys_chroot,+setuid,+setgid \
        chroot --userspec "$user" --groups "" "$root" env -i "$@"
' as-pod "$root" "$account" "$mounted" "$(config '{{.User}}')" \
    "KUBERNETES_SERVICE_HOST=$KUBERNETES_SERVICE_HOST" \
    "KUBERNETES_SERVICE_PORT=$KUBERNETES_SERVICE_PORT" \
    $(config '{{range .Env}}{{.}} {{end}}{{range .Entrypoint}}{{.}} {{end}}') "$@"
