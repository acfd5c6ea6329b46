#!/bin/sh
# Builds the Python wheel and the npm tarball into target/stubs, from the public protos: all but proto/custody/fleet.
set -eu
. "$(dirname "$0")/tools.sh"

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml" | head -n 1)
rm -rf "$packages"/*.whl "$packages"/*.tgz "$work/python" "$work/typescript/src" "$work/typescript/dist"
mkdir -p "$work"
for language in python typescript; do
    cp -R "$root/proto/$language" "$work"
    cp "$root/LICENSE" "$work/$language"
done
python_env "$work/generate" generate
(cd "$work/typescript" && npm pkg set version="$version" && npm install --silent)

protoc() {
    PATH="$work/generate/bin:$work/typescript/node_modules/.bin:$PATH" python -m grpc_tools.protoc "$@"
}
cd "$root/proto"
protos=$(find custody -name '*.proto' -not -path 'custody/fleet/*' | sort)
services=$(grep -l '^service ' $protos)

python=$work/python
protoc -I . --python_out="$python" --mypy_out="quiet:$python" $protos
protoc -I . --grpc_python_out="$python" --mypy_grpc_out="quiet:$python" $services
find "$python/custody" -type d -exec sh -c 'touch "$1/__init__.py"' sh {} \;
sed -i "s/^version = .*/version = \"$version\"/" "$python/pyproject.toml"
uv build --quiet --wheel --python "$tools/bin/python" --no-create-gitignore --out-dir "$packages" "$python"

# Google's Python package has the source of the error details, which npm's packages lack.
google=$("$work/generate/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
mkdir "$work/typescript/src/gen"
protoc -I . -I "$google" --es_out="$work/typescript/src/gen" --es_opt=target=ts,import_extension=js \
    $protos google/rpc/error_details.proto
cd "$work/typescript"
node_modules/.bin/tsc
npm pack --silent --pack-destination "$packages" >/dev/null

ls "$packages"/*.whl "$packages"/*.tgz
