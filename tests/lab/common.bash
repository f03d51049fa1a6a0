# shellcheck shell=bash
# What the scripts for foreign architectures share: names, the cache of downloads, and an apt that installs nothing.

lab=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
project=$(realpath "$lab/../..")
cache=$(realpath -m "${MVX_LAB:-$project/target/lab}")

fail() {
    echo "tests/lab/${0##*/}: $*" >&2
    exit 125
}

# Sets `target` and `compiler` for one of Debian's architectures.
# shellcheck disable=SC2034 # for the caller
choose_architecture() {
    case $1 in
    arm64) target=aarch64-unknown-linux-gnu compiler=aarch64-linux-gnu-gcc ;;
    armhf) target=armv7-unknown-linux-gnueabihf compiler=arm-linux-gnueabihf-gcc ;;
    i386) target=i686-unknown-linux-gnu compiler=i686-linux-gnu-gcc ;;
    *) fail "unknown architecture '$1': use arm64, armhf or i386" ;;
    esac
}

# foreign_apt ARCH apt-get|apt-cache ARGUMENTS...: apt with the host's sources and a state of its own.
foreign_apt() {
    local state=$cache/apt/$1 wanted=$1 tool=$2
    shift 2
    "$tool" -o "APT::Architecture=$wanted" -o "APT::Architectures=$wanted" \
        -o "Dir::State=$state" -o "Dir::State::status=/dev/null" -o "Dir::Cache=$state" \
        -o "APT::Sandbox::User=$(id -un)" -o APT::Install-Recommends=0 -o Acquire::Languages=none \
        -o Debug::NoLocking=1 "$@"
}

# Fetches an architecture's package lists, unless they are less than an hour old.
update_lists() {
    local state=$cache/apt/$1
    mkdir -p "$state"/{lists,archives}/partial
    (
        flock 8
        [[ $(find "$state" -maxdepth 1 -name updated -mmin -60) ]] && exit
        foreign_apt "$1" apt-get update -qq --error-on=any || fail "cannot fetch Debian's package lists for $1"
        touch "$state/updated"
    ) 8>"$state/lock"
}

# unpack ARCH DIR PACKAGE...: unpacks just these packages, and runs none of their scripts.
unpack() (
    local wanted=$1 directory=$2 downloads package
    shift 2
    update_lists "$wanted"
    downloads=$(mktemp -d "$cache/downloads.XXXXXX")
    trap 'rm -rf "$downloads"' EXIT
    cd "$downloads" || exit
    foreign_apt "$wanted" apt-get download -qq "$@" || fail "cannot download $* for $wanted"
    for package in *.deb; do dpkg-deb --extract "$package" "$directory"; done
)

# once DIR COMMAND...: unless DIR exists, has `COMMAND... DIRECTORY` fill a directory, which then becomes DIR.
once() {
    local kept=$1
    shift
    [[ -d $kept ]] && return
    mkdir -p "${kept%/*}"
    (
        flock 9
        [[ -d $kept ]] && exit
        rm -rf "$kept.partial"
        mkdir "$kept.partial"
        "$@" "$kept.partial"
        mv "$kept.partial" "$kept"
    ) 9>"$kept.lock"
}
