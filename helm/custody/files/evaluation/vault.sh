#!/bin/sh
# Vault, unsealed, with one KV mount that the broker reaches by its certificate. The unseal key lies
# beside the data, so this Vault protects nothing from whoever can read the volume.
#
#   vault.sh ADDRESS:PORT HOST BROKER_URI
set -eu

tls=/etc/custody/tls keys=/data/keys
export HOME=/tmp VAULT_ADDR=unix:///tmp/vault.sock
rm -f /tmp/ready /tmp/vault.sock
cat >/tmp/vault.hcl <<END
disable_mlock = true
disable_clustering = true
api_addr = "https://$2:${1##*:}"
storage "file" { path = "/data/vault" }
listener "unix" { address = "/tmp/vault.sock" }
listener "tcp" {
  address = "$1"
  tls_cert_file = "$tls/tls.crt"
  tls_key_file = "$tls/tls.key"
}
END
# Without its keys, the data is of no use.
[ -e "$keys" ] || rm -rf /data/vault
vault server -config=/tmp/vault.hcl &
server=$!
trap 'kill "$server"; wait "$server"; exit' TERM
until [ -S /tmp/vault.sock ]; do
    kill -0 "$server"
    sleep 0.2
done

if [ ! -e "$keys" ]; then
    (umask 077 && vault operator init -key-shares=1 -key-threshold=1 >"$keys.partial")
    mv "$keys.partial" "$keys"
fi
vault operator unseal "$(sed -n 's/^Unseal Key 1: //p' "$keys")" >/dev/null
VAULT_TOKEN=$(sed -n 's/^Initial Root Token: //p' "$keys")
export VAULT_TOKEN

vault secrets list | grep -q '^secret/' || vault secrets enable -path=secret kv-v2
vault auth list | grep -q '^cert/' || vault auth enable cert
vault policy write custody - <<END
path "secret/data/custody/*" { capabilities = ["create", "update", "read"] }
path "secret/metadata/custody/*" { capabilities = ["create", "update", "delete"] }
END
vault write auth/cert/certs/custody "certificate=@$tls/ca.crt" "allowed_uri_sans=$3" token_policies=custody token_ttl=1h
: >/tmp/ready
wait "$server"
