#!/bin/sh
# Puts the files of one of the Dockerfile's targets in a folder.
#
#   scripts/image-root.sh TARGET PROGRAMS ROOT
#
# PROGRAMS is the folder of `custody` and `custody-<service>`. A service's ROOT is its whole image. That of cli or
# evaluation goes over a base with a shell, and evaluation's links into Custody's cache, which must keep its path.
set -eu

fail() {
    echo "image-root.sh: $1" >&2
    exit 1
}

[ $# = 3 ] || fail "usage: image-root.sh TARGET PROGRAMS ROOT"
target=$1 programs=$2 root=$3
source=$(dirname "$0")/..
umask 022

# add FILE PATH
add() {
    install -D -m "$([ -x "$1" ] && echo 755 || echo 644)" "$1" "$root$2"
}

# A link saves copying a large file, where the file system allows one.
add_program() {
    mkdir -p "$root/usr/local/bin"
    ln -fL "$programs/$1" "$root/usr/local/bin/$1" 2>/dev/null || add "$programs/$1" "/usr/local/bin/$1"
}

# The shared libraries that a file loads, one on each line.
libraries() {
    listed=$(ldd "$1")
    case $listed in
        *'not found'*) fail "$1 needs a library that is missing: $listed" ;;
    esac
    printf '%s\n' "$listed" | sed -n 's|^[^/]*\(/.*\) (0x[0-9a-f]*)$|\1|p'
}

# installed NAME: a path from what `custody setup` printed.
installed() {
    printf '%s\n' "$setup" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"
}

add_service() {
    add_program "custody-$target"
    needed=$(libraries "$programs/custody-$target")
    echo "$needed" | while read -r library; do add "$library" "$library"; done
    add /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
    echo 'custody:x:65532:65532::/:/nonexistent' >"$root/etc/passwd"
    echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
}

add_model() {
    setup=$("$programs/custody" setup --json)
    prefix=$(dirname "$(installed programs)")
    for file in model.onnx tokenizer.json; do
        for model in model reranker; do add "$(installed $model)/$file" "/opt/$model/$file"; done
    done
    add "$prefix/lib/libonnxruntime.so" /opt/onnxruntime/libonnxruntime.so
    needed=$(libraries "$prefix/lib/libonnxruntime.so")
    # It looks beside itself for the libraries that came with it.
    echo "$needed" | while read -r library; do
        case $library in
            "$prefix"/*) add "$library" "/opt/onnxruntime/$(basename "$library")" ;;
            *) add "$library" "$library" ;;
        esac
    done
}

add_stores() {
    setup=$("$programs/custody" setup --json --no-model --with s3,vault)
    kubernetes=$("$source/scripts/conda-install.sh" kubectl kubernetes-client=1.34)
    for program in initdb postgres pg_ctl psql valkey-server openssl; do
        ln -sf "$(installed programs)/$program" "$root/usr/local/bin/"
    done
    ln -sf "$(installed minio)" "$(installed vault)" "$kubernetes/bin/kubectl" "$root/usr/local/bin/"
}

case $target in
    journal | sandbox-snapshot | audit | credential-broker) add_service ;;
    retrieval)
        add_service
        add_model
        ;;
    cli)
        add_program custody
        for file in tour.sh launch-chat.jsonl; do add "$source/demo/$file" "/usr/local/share/custody/$file"; done
        ;;
    evaluation)
        add_program custody
        add_stores
        ;;
    *) fail "the Dockerfile has no target $target" ;;
esac
add "$source/LICENSE" /usr/local/share/custody/LICENSE
