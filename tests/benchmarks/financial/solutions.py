"""Correct solutions, as a model would write them: from the workbook and the prompt, and nothing else."""

READ = """
from datetime import datetime
import openpyxl

source = openpyxl.load_workbook("financials.xlsx")

def amount(cell):
    if not isinstance(cell, str):
        return cell
    number = float(cell.strip("$()%xm").replace(",", ""))
    return number * {")": -1, "%": 0.01, "m": 1e6}.get(cell[-1], 1)

def when(cell):
    if not isinstance(cell, str):
        return cell
    return datetime.strptime(cell, "%Y-%m-%d" if "-" in cell else "%d %b %Y")

documents = {}
for sheet, columns, unit in (("Sales H1", range(7), 1), ("Sales H2", (1, 0, 4, 3, 6, 5, 2), 1000)):
    for row in source[sheet].values:
        number, day, region, product, revenue, cost, status = (row[column] for column in columns)
        if str(number).startswith("D-") and status.strip().lower() != "void" and when(day).year == 2025:
            names = region.strip().title(), product.strip().title()
            documents[number] = (when(day).month, *names, amount(revenue), amount(cost) * unit)
ledger = list(documents.values())
"""

CHART = f"""{READ}
import matplotlib.pyplot as plt

figure, axes = plt.subplots(figsize=(4, 3), dpi=40)
for region in ("North", "South", "East", "West"):
    totals = [sum(row[3] for row in ledger if row[:2] == (month, region)) for month in range(1, 13)]
    axes.plot(range(1, 13), totals, label=region)
axes.axhline(0)
axes.set(title="Net revenue, 2025", xlabel="Month", ylabel="Dollars")
axes.legend(loc="upper left")
plt.savefig("chart.png")
"""

JSX = """\
import React, { useMemo } from "react";
import {
  Bar, ComposedChart, Legend, Line, ResponsiveContainer, Tooltip as Tip, XAxis, YAxis, // all from one place
} from "recharts";

const data = DATA;
const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });

export default function Chart() {
  const rows = useMemo(() => data, []);
  return (
    <>
      <h2>Revenue & margin &mdash; what's new</h2>
      <ResponsiveContainer width="100%" height={400}>
        <ComposedChart data={rows}>
          {/* two scales */}
          <XAxis dataKey="quarter" />
          <YAxis yAxisId="dollars" tickFormatter={(value) => dollars.format(value)} />
          <YAxis yAxisId="percent" orientation="right" unit="%" />
          <Tip />
          {rows.length > 0 && <Legend />}
          {["Tents", "Packs", "Stoves"].map((product) => (
            <Bar key={product} dataKey={product} stackId="revenue" {...{ yAxisId: "dollars" }} />
          ))}
          <Line name="Gross margin" dataKey="margin" yAxisId="percent" dot />
        </ComposedChart>
      </ResponsiveContainer>
    </>
  );
}
"""

RECHARTS = f"""{READ}
import json

data = []
for quarter in range(4):
    rows = [row for row in ledger if (row[0] - 1) // 3 == quarter]
    margin = 100 * (1 - sum(row[4] for row in rows) / sum(row[3] for row in rows))
    data.append(dict(quarter=f"Q{{quarter + 1}}", margin=round(margin, 1)))
    for product in ("Tents", "Packs", "Stoves"):
        data[-1][product] = round(sum(row[3] for row in rows if row[2] == product), 2)
with open("Chart.jsx", "w") as file:
    file.write({JSX!r}.replace("DATA", json.dumps(data)))
"""

# In a formula, [Label] is an input, <Label> this year's cell and <Label-> last year's.
MODEL = (
    READ
    + r"""
import re
import formualizer

inputs = {"2025 revenue": sum(row[3] for row in ledger), "2025 cost of sales": sum(row[4] for row in ledger)}
inputs |= {row[0]: amount(row[2]) for row in list(source["Assumptions"].values)[2:]}
OPENING = {
    "Revenue": "[2025 revenue]",
    "Expenses": "[2025 operating expenses]",
    "Closing debt": "[Opening debt]",
    "Closing cash": "[Opening cash]",
}
ROWS = {
    "Revenue": "<Revenue->*(1+[@ growth])",
    "Expenses": "<Expenses->*(1+[Expense inflation])",
    "EBITDA": "<Revenue>*(1-[2025 cost of sales]/[2025 revenue]+[@ margin change])-<Expenses>",
    "Interest": "<Closing debt->*[Interest rate]",
    "Tax": "MAX(0,<EBITDA>-<Revenue>*[Depreciation share]-<Interest>)*[Tax rate]",
    "CFADS": "<EBITDA>-<Tax>-<Revenue>*[Capex share]-(<Revenue>-<Revenue->)*[Working capital share]",
    "Scheduled repayment": "MIN([Annual repayment],<Closing debt->)",
    "Spare": "<CFADS>-<Interest>-<Scheduled repayment>",
    "Cash sweep": "MIN(MAX(0,<Spare>)*[Sweep share],<Closing debt->-<Scheduled repayment>)",
    "Closing debt": "<Closing debt->-<Scheduled repayment>-<Cash sweep>",
    "Closing cash": "<Closing cash->+<Spare>-<Cash sweep>",
    "Leverage": "<Closing debt>/<EBITDA>",
    "DSCR": "<CFADS>/(<Interest>+<Scheduled repayment>)",
    "Leverage test": 'IF(<Leverage>>[Maximum leverage],"BREACH","OK")',
    "DSCR test": 'IF([Minimum DSCR]><DSCR>,"BREACH","OK")',
    "Either": 'IF(OR(<Leverage test>="BREACH",<DSCR test>="BREACH"),1,0)',
}

def formula(text, scenario, column):
    def cell(found):
        label, earlier = found.groups()
        if earlier and column == "B":
            return OPENING[label]
        return f"{chr(ord(column) - len(earlier))}{list(ROWS).index(label) + 2}"

    text = re.sub(r"<([\w ]+)(-?)>", cell, text.replace("@", scenario))
    return "=" + re.sub(r"\[(.+?)\]", lambda found: f"Inputs!$B${list(inputs).index(found[1]) + 1}", text)

book = openpyxl.Workbook()
summary = book.active
summary.title = "Summary"
sheet = book.create_sheet("Inputs")
for row in inputs.items():
    sheet.append(row)
for scenario in ("Base", "Upside", "Downside"):
    sheet = book.create_sheet(scenario)
    sheet.append(["Year", *range(2026, 2031)])
    for label, text in ROWS.items():
        sheet.append([label, *(formula(text, scenario, column) for column in "BCDEF")])
    flags = f"{scenario}!B17:F17"
    summary.append([scenario, f'=IF(SUM({flags})=0,"None",INDEX({scenario}!B1:F1,MATCH(1,{flags},0)))'])
book.save("model.xlsx")
formualizer.recalculate_xlsx_file("model.xlsx")
"""
)
