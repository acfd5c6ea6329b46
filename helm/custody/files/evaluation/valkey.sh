#!/bin/sh
# Valkey, with nothing on disk. Its one user is the journal, which logs in by certificate.
#
#   valkey.sh ADDRESS:PORT
set -eu

exec valkey-server - <<END
bind ${1%:*}
port 0
tls-port ${1##*:}
tls-cert-file /etc/custody/tls/tls.crt
tls-key-file /etc/custody/tls/tls.key
tls-ca-cert-file /etc/custody/tls/ca.crt
tls-auth-clients yes
tls-auth-clients-user CN
save ""
appendonly no
user default off
user custody_journal on ~custody:* &custody:* +@read +@write +@pubsub +@transaction +@connection -@dangerous +config|get
END
