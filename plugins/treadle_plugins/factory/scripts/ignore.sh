# Ignores what `copy` and `setup` have put in the slot, so that it is not taken for the agent's work.
cd repo
git --git-dir=../saved.git --work-tree=. -c core.quotePath=false \
    ls-files --others --exclude-standard --directory --no-empty-directory >../made
sed 's/[][*?\\ ]/\\&/g; s|^|/|' ../made | tee -a ../saved.git/info/exclude >>.git/info/exclude
