#!/usr/bin/env bash
# Runs a command on the wgpu backend, with Mesa's software driver as its only GPU: lavapipe.sh COMMAND...
# On Debian, as root, it installs the driver.
set -euo pipefail

driver=/usr/share/vulkan/icd.d/lvp_icd.$(uname -m).json
[ -e "$driver" ] || { apt-get update && apt-get install --yes --no-install-recommends mesa-vulkan-drivers libvulkan1; }
export ACCEL=wgpu VK_DRIVER_FILES=$driver VK_ICD_FILENAMES=$driver ANYACCEL_TEST_TRANSLATE=1
# Unoptimised shaders compile three times as fast, and Mesa complains if it has no runtime folder.
export GALLIVM_PERF=${GALLIVM_PERF-nopt} XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/tmp}
exec "$@"
