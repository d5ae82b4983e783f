# shellcheck shell=bash
# Sourced after tools.sh: a registry on this machine, and the action started as GitHub's runner starts it.
# shellcheck disable=SC2154

start_registry() {
    local port
    install_packages docker-registry
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    registry=127.0.0.1:$port
    echo "{version: 0.1, storage: {filesystem: {rootdirectory: '$scratch/registry'}}, http: {addr: '$registry'}}" \
        >"$scratch/registry.yml"
    docker-registry serve "$scratch/registry.yml" &>"$scratch/registry.log" &
    registry_pid=$!
    trap 'kill "$registry_pid"; rm -rf "$scratch"' EXIT
    until grep -q "listening on" "$scratch/registry.log"; do
        kill -0 "$registry_pid" || die "the registry did not start: $(cat "$scratch/registry.log")"
        sleep 0.1
    done
    mkdir "$scratch/workspace"
    cp -R tests/github/action/. "$scratch/workspace"
}

# publish REPOSITORY FOLDER: pushes $image under the tag for the source in FOLDER.
publish() {
    local name
    name=$registry/$1:$(cd "$2" && python3 -B -m gpureport.github.source .)
    docker tag "$image" "$name"
    docker push --quiet "$name"
    docker rmi "$name" >/dev/null
}

# run_action FOLDER CONFIG: leaves the step's log and summary in $scratch, whatever its verdict.
run_action() {
    rm -f "$scratch/summary"
    (cd "$1" && GITHUB_ACTION_PATH=$1 GITHUB_SERVER_URL=https://github.com GITHUB_WORKSPACE=$scratch/workspace \
        GITHUB_STEP_SUMMARY=$scratch/summary GITHUB_OUTPUT=$scratch/outputs INPUT_REGISTRY=$registry INPUT_CONFIG=$2 \
        INPUT_QUICK=true python3 -B -S -m gpureport.github.launch) &>"$scratch/log" || true
}
