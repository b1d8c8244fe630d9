#!/bin/sh
# Installs one of Debian's packages, through sudo unless this is root.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "$1 is missing, and there is no apt-get. Install it with this system's package manager, and try again." >&2
  exit 1
fi
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing $1 with ${sudo:+sudo }apt-get"
$sudo apt-get update -qq || echo "Going on with the package lists as they are." >&2
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1"
