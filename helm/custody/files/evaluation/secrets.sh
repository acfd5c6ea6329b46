#!/bin/sh
# Fills in the evaluation's Secrets, and leaves alone those that are already right.
#
#   secrets.sh NAMESPACE CA_SECRET MINIO_SECRET TRAIL_SECRET
set -eu

home=$1 ca=$2 minio=$3 trail=$4
account=/var/run/secrets/kubernetes.io/serviceaccount
export HOME=/tmp KUBECONFIG=/tmp/kubeconfig
umask 077
cd /tmp
cat >kubeconfig <<END
current-context: here
contexts: [{name: here, context: {cluster: here, user: here}}]
clusters: [{name: here, cluster: {server: "https://kubernetes.default.svc", certificate-authority: $account/ca.crt}}]
users: [{name: here, user: {tokenFile: $account/token}}]
END

# fetch NAMESPACE SECRET KEY: copies the key to a file of its name, which is empty if there is no such key.
fetch() {
    kubectl get secret --namespace "$1" "$2" --output "go-template={{with .data}}{{with index . \"$3\"}}{{base64decode .}}{{end}}{{end}}" >"$3"
}

# store NAMESPACE SECRET FILE...: writes the files as keys, all at once.
store() {
    into=$1 name=$2
    shift 2
    echo 'data:' >patch
    for file; do
        echo "  $file: \"$(base64 -w0 "$file")\"" >>patch
    done
    kubectl patch secret --namespace "$into" "$name" --type merge --patch-file patch
}

certify() {
    openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 "$@"
}

fetch "$home" "$ca" ca.crt
fetch "$home" "$ca" ca.key
if [ ! -s ca.key ]; then
    certify -keyout ca.key -out ca.crt -subj "/CN=Custody evaluation CA" \
        -addext basicConstraints=critical,CA:TRUE,pathlen:0 -addext keyUsage=critical,keyCertSign
    store "$home" "$ca" ca.crt ca.key
fi

fetch "$home" "$minio" password
if [ ! -s password ]; then
    user=$(openssl rand -hex 10) password=$(openssl rand -hex 20)
    printf %s "$user" >user
    printf %s "$password" >password
    printf 'aws_access_key_id = "%s"\naws_secret_access_key = "%s"\n' "$user" "$password" >credentials.toml
    store "$home" "$minio" user password credentials.toml
fi

fetch "$home" "$trail" keys.pem
if [ ! -s keys.pem ]; then
    openssl genpkey -algorithm ed25519 -out keys.pem
    store "$home" "$trail" keys.pem
fi

while read -r namespace secret common_name uses names; do
    # A digest of what the certificate says, and of who signed it.
    wanted=$(echo "$common_name $uses $names" | cat - ca.crt | sha256sum)
    fetch "$namespace" "$secret" digest
    [ "$(cat digest)" != "$wanted" ] || continue
    certify -CA ca.crt -CAkey ca.key -keyout tls.key -out tls.crt -subj "/CN=$common_name" \
        -addext basicConstraints=critical,CA:FALSE -addext keyUsage=critical,digitalSignature \
        -addext "extendedKeyUsage=$uses" -addext "subjectAltName=$names"
    echo "$wanted" >digest
    store "$namespace" "$secret" tls.crt tls.key ca.crt digest
done </etc/custody/scripts/identities
