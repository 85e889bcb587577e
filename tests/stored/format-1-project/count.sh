cat "$1" > "$2/copy.txt"
echo "{\"bytes\": $(wc -c < "$1")}" >> "$RUNNER_METRICS"
