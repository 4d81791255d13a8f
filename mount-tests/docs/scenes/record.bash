mkdir drafts
mv quote.md drafts/q.md
wardfs create sales --from .
wardfs run --agent sales-agent -- sed -i s/100/90/ drafts/q.md
