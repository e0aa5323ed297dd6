#!/bin/sh
# Makes the simulated samples in this folder.  Usage: remake.sh FOLDER
set -eu
anamode phantom femurs -o "$1/femurs" --subjects 20 --vertices 1000
anamode phantom brain -o "$1/brain" --levels 120
