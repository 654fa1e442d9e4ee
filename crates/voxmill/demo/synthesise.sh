#!/usr/bin/env bash
# Speaks sentences.txt into 0.flac, 1.flac, ... with espeak-ng. They are quiet, to be small.
set -euo pipefail
cd "$(dirname "$0")"
voices=(en-us en-gb+f3)
number=0
while read -r sentence; do
  espeak-ng -v "${voices[number % 2]}" --stdout "${sentence,,}" | sox -D -t wav - -r 16000 -C 8 "$number.flac" gain -15
  metaflac --remove-all --dont-use-padding "$number.flac"
  number=$((number + 1))
done <sentences.txt
