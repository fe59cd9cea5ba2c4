# Makes a slot in the current folder: `repo` for the agent, and `saved.git`, which the agent cannot write.
# Prints the files that git takes for changed already, as when their line ends go against an attribute.
checkout=$1 git_dir=$2 start=$3 name=$4 email=$5

git clone --quiet --shared --no-checkout --template= -- "$checkout" repo
cd repo
# The clone of a shallow repository is not shared, whatever it is told.
printf '%s\n' "$git_dir/objects" >.git/objects/info/alternates
if [ -f "$git_dir/shallow" ]; then cp "$git_dir/shallow" .git/; fi
mkdir -p .git/info
{ cat "$git_dir/info/exclude" 2>/dev/null || true; echo; } >.git/info/exclude
git config user.name "$name"
git config user.email "$email"
git config commit.gpgSign false
git config remote.origin.pushUrl "treadle lands your work: do not push"
if cloned=$(git symbolic-ref --quiet HEAD); then git update-ref -d "$cloned"; fi
git checkout --quiet --force -B treadle "$start"

cp -Rp .git ../saved.git
echo ../../repo/.git/objects >>../saved.git/objects/info/alternates
git ls-files --modified
