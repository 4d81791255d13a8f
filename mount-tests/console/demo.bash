# shellcheck shell=bash
# Fills $WARDFS_HOME with a few agents' work, in the current directory. PACE is a pause in seconds.

mkdir -p sales/{drafts,pricing,customers,private,sent} sales.mnt
cat > sales/drafts/quote.md <<'END'
# Quote Q-2041 for Northwind Traders

Prepared for: the purchasing team
Valid for: 30 days

| Item                | Seats | Unit price |
|---------------------|-------|------------|
| Analytics, annual   |   250 |    $120.00 |
| Priority support    |   250 |     $18.00 |
| Onboarding workshop |     1 |  $2,400.00 |

Payment is due 30 days after the invoice.
END
printf '# Discounts\n\n- 200 seats or more: 10%%\n- Renewals: a further 5%%\n' > sales/pricing/discounts.md
printf 'sku,price\nanalytics,120\nsupport,18\nworkshop,2400\n' > sales/pricing/list.csv
for name in northwind contoso fabrikam tailspin litware adatum proseware woodgrove; do
    printf '# %s\n\nSeats: 250\nRenewal: yes\n' "$name" > "sales/customers/$name.md"
done
echo 'analytics,71' > sales/private/margins.csv
cat > sales.yaml <<'END'
workspace:
  name: sales
  agent: sales-agent
  root: ./sales
  view: {hidden: [./private], read_only: [./pricing], ask: [./sent]}
END

tell() {
    sleep "${PACE:-0}"
    printf '{"type":"%s","payload":%s,"metadata":{%s}}\n' "$1" "$2" "${3:-}" | wardfs record -q
}

# step TOOL COMMAND TOKENS
step() {
    tell model_call {} "\"model\":\"model-large\",\"tokens\":$3"
    tell tool_call "{\"tool\":\"$1\",\"command\":\"$2\"}"
    if bash -c "$2" &> /dev/null; then
        tell tool_result '"exit 0"'
    else
        tell tool_result '{"error":"exit 1"}'
    fi
}

for name in billing-api docs-site nightly-triage; do
    wardfs create "$name" --from sales/customers
done
wardfs -w docs-site archive
wardfs -w nightly-triage destroy

wardfs create -c sales.yaml
export WARDFS_WORKSPACE=sales
wardfs mount sales.mnt
cd sales.mnt || exit

wardfs task start renewals
tell prompt '"List the customers who renew this quarter"'
step search 'grep -rl Renewal customers' 1840
step shell 'grep -rl Renewal customers > drafts/renewals.txt' 2210
wardfs task end

wardfs snapshot before-discount
wardfs task start quote-2041
tell prompt '"Northwind is renewing with 250 seats. Apply the discounts that they qualify for, then send the quote."'
step read 'cat customers/northwind.md pricing/discounts.md' 3120
step read 'cat private/margins.csv' 3480
tell plan '"They qualify for 10% on volume and 5% as a renewal, so Analytics goes from 120 to 102."'
step shell 'sed -i s/120.00/102.00/ drafts/quote.md' 4050
step shell 'cp drafts/quote.md sent/Q-2041.md' 4390
wardfs task end
wardfs snapshot ready-to-send
