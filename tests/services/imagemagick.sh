# shellcheck shell=bash
# ImageMagick, which uses OpenMP threads, loadable coders and temporary files with random names.

pixels() { identify -format '%#' "$1"; }

monitored convert -size 640x480 gradient:red-blue -swirl 90 picture.png
convert -size 640x480 gradient:red-blue -swirl 90 reference.png
expect 'drawn pixels' "$(pixels reference.png)" "$(pixels picture.png)"

monitored convert picture.png -resize 50% small.jpg
convert picture.png -resize 50% reference.jpg
cmp reference.jpg small.jpg
output=$(monitored identify -format '%m %wx%h' small.jpg)
expect identify 'JPEG 320x240' "$output"

# Input from a pipe is first copied to a temporary file.
mkdir temporary
MAGICK_TEMPORARY_PATH=$PWD/temporary monitored convert - -rotate 90 gif:- < <(cat small.jpg) >rotated.gif
expect 'image from standard input' 'GIF 240x320' "$(identify -format '%m %wx%h' rotated.gif)"
expect 'temporary files left' '' "$(ls -A temporary)"

head -c 2000 picture.png >broken.png
status=0
monitored convert broken.png broken.jpg 2>errors || status=$?
expect 'status for a truncated image' 1 "$status"
expect_match 'error message' 'no images defined' "$(cat errors)"
[ ! -e broken.jpg ] || fail 'a truncated image was converted'
