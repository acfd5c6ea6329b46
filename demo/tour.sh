#!/bin/sh
# A narrated tour of a fleet, which it leaves running. Each step checks its own outcome.
#
# Usage: demo/tour.sh [--existing] PROGRAM, where PROGRAM is the path of `custody`.
#
# It starts a local fleet, in CUSTODY_DIR. With --existing it calls the fleet in the variables that `custody env`
# prints, as a gateway, a worker and an operator, and adds to the tenant CUSTODY_TENANT, or else `local`.
set -eu

existing=false
if [ "${1:-}" = --existing ]; then
    existing=true
    shift
fi
program=${1:?usage: demo/tour.sh [--existing] PROGRAM}
sample=$(dirname "$0")/launch-chat.jsonl
unset CUSTODY_CLAIM

step() {
    printf '\n== %s\n' "$1"
}

fail() {
    printf '\nThe tour failed: %s\n' "$1" >&2
    exit 1
}

# Shows a command and its output, keeps the output in $shown, and returns the command's status.
show() {
    printf '\n$ custody'
    for word; do
        case $word in
            *' '*) printf " '%s'" "$word" ;;
            *) printf ' %s' "$word" ;;
        esac
    done
    status=0
    shown=$("$program" "$@" 2>&1) || status=$?
    printf '\n%s\n' "$shown"
    return "$status"
}

run() {
    show "$@" || fail "that command should have succeeded"
}

shows() {
    case $shown in
        *"$1"*) return 0 ;;
        *) return 1 ;;
    esac
}

expect() {
    shows "$1" || fail "the output should hold \"$1\""
}

expect_no() {
    if shows "$1"; then fail "the output should not hold \"$1\""; fi
}

if $existing; then
    step "1. Find the tenant, in a fleet of five services that speak mutual TLS."
    [ -n "${CUSTODY_JOURNAL_URL:-}" ] || fail "--existing needs the variables that \`custody env\` prints"
    tenant=${CUSTODY_TENANT:-local}
    tenants=$("$program" tenant list --json) || fail "the fleet did not answer the operator"
    case $tenants in
        *"\"name\":\"$tenant\""*) printf '\nThe tenant is %s.\n' "$tenant" ;;
        *) run tenant create "$tenant" --admin admin ;;
    esac
else
    step "1. Start a fleet: five services, PostgreSQL and Valkey, all over mutual TLS."
    # With these set, the commands would call another fleet than the one that `up` starts.
    unset CUSTODY_JOURNAL_URL CUSTODY_RETRIEVAL_URL CUSTODY_SANDBOX_SNAPSHOT_URL CUSTODY_AUDIT_URL CUSTODY_TENANT
    unset CUSTODY_CREDENTIAL_BROKER_URL
    printf '\n$ custody up\n'
    "$program" up || fail "the fleet did not start"
fi

step "2. The designer imports a chat. Someone pasted an API key into it."
# The key is made up here, so that no file holds anything that looks like one.
key=sk-proj-$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')
run chat create --title "Launch plan" --as designer
chat=$shown
transcript=$(sed "s/PASTED_KEY/$key/" "$sample")
printf '\nLine 3 of the transcript:\n%s\n' "$(printf '%s\n' "$transcript" | sed -n 3p)"
run chat import "$chat" - --as designer <<END
$transcript
END
expect "Added 8 entries"
expect "Redacted 1 secret"

step "3. The key was replaced before it was stored."
run chat read "$chat" --limit 4 --as designer
expect "[REDACTED:secret]"
expect_no "$key"

step "4. Search finds a message by its meaning. The question shares no word with the answer."
question="Why is shipping delayed?"
answer="postponed the launch"
run index wait --chat "$chat" --timeout 2m --as designer
run search "$question" --chat "$chat" --limit 1 --as designer
if shows "by keyword only"; then fail "the fleet has no model; for a local one, run \`custody down\` and the tour again"; fi
expect "$answer"

step "5. The engineer finds nothing, until the designer shares the chat."
run search "$question" --limit 1 --as engineer
expect_no "$chat"
run chat share "$chat" engineer --as designer
run search "$question" --limit 1 --as engineer
expect "$answer"

step "6. The designer's agent has a sandbox. It is saved, thrown away, and restored."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/sandbox"
printf '#!/bin/sh\necho "Twelve days to go."\n' >"$scratch/sandbox/countdown"
chmod +x "$scratch/sandbox/countdown"
run snapshot save "$scratch/sandbox" --chat "$chat" --as designer
rm -r "$scratch/sandbox"
run snapshot restore "$scratch/sandbox" --chat "$chat" --as designer
[ "$("$scratch/sandbox/countdown")" = "Twelve days to go." ] || fail "the restored script should run"
run snapshot files --chat "$chat" --as designer
printf '\nThe engineer shares the chat, and not its files.\n'
if show snapshot files --chat "$chat" --as engineer; then fail "the engineer should have no snapshot"; fi

step "7. The designer schedules a task. A worker does it through a claim, which reaches only what was granted."
run task create "Count down to the launch." --cron "0 9 1 1 *" --zone Europe/Paris --chat "$chat" --as designer
task=$shown
run task run "$task" --as designer
printf '\n$ export CUSTODY_CLAIM=$(custody run claim %s)\n' "$shown"
CUSTODY_CLAIM=$("$program" run claim "$shown") || fail "the run could not be claimed"
export CUSTODY_CLAIM
run chat say "$chat" "Twelve days to go."
if show snapshot files --chat "$chat"; then fail "the grant should not cover the workspace"; fi
run run complete --notify "Posted the countdown."
if show chat say "$chat" "One more thing."; then fail "the claim should have ended with its run"; fi
unset CUSTODY_CLAIM
run notification list --unread --as designer
expect "Posted the countdown."
run task delete "$task" --as designer

step "8. The designer revokes the share. It holds from the very next call."
run chat unshare "$chat" engineer --as designer
run search "$question" --limit 1 --as engineer
expect_no "$chat"
if show chat read "$chat" --as engineer; then fail "the engineer should have been refused"; fi
expect "custody chat list"

step "9. An administrator reads the trail. It holds ids and counts: no text, and not who was given access."
# Events reach the trail a moment after their change.
tries=0
until
    shown=$("$program" audit list --resource "$chat") || fail "the trail could not be read"
    shows conversation_create && shows conversation_share && shows conversation_unshare && shows denied
do
    tries=$((tries + 1))
    [ "$tries" -lt 60 ] || fail "the trail should hold the creation, the share, the revocation and the refusal"
    sleep 1
done
run audit list --resource "$chat"
expect_no "Launch"

cat <<END

== The fleet is still running. Try these next:

alias custody="'$program'"
custody chat say $chat 'The review is booked for Monday.' --as designer
custody search 'how much money is left?' --as designer
custody chat import $chat YOUR_TRANSCRIPT.jsonl --as designer
custody snapshot save YOUR_FOLDER --parent latest --chat $chat --as designer
custody --help
END
$existing || echo "custody down"
