#pragma once

#include <string_view>

namespace headrace::bench::report {

/// Each series differs in its dashes and marks as well as its colour. Print is always light.
inline constexpr std::string_view page_style = R"css(
:root { color-scheme: light; --ink: #1b1f24; --soft: #555e69; --paper: #fff; --rule: #d8dde3;
  --bad: #b3141c; --bad-ground: #fde7e7; --doubt: #7a5200; --doubt-ground: #fff5d9;
  --c0: #0969b8; --c1: #c85400; --c2: #00805c; --c3: #a83f8c;
  --c4: #6b56c9; --c5: #8c6d00; --c6: #00808f; --c7: #555e69 }
@media screen and (prefers-color-scheme: dark) {
  :root { color-scheme: dark; --ink: #e4e8ec; --soft: #a4adb8; --paper: #15181c; --rule: #363c44;
    --bad: #ff8f8f; --bad-ground: #451b1e; --doubt: #edc65c; --doubt-ground: #352c12;
    --c0: #5cb0f5; --c1: #f79a4d; --c2: #45c79c; --c3: #e88fcf;
    --c4: #ab9cf5; --c5: #d9c04f; --c6: #52cbd9; --c7: #a4adb8 }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 84rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 }
h2 { font-size: 1.2rem; margin: 2rem 0 .5rem; border-bottom: 1px solid var(--rule) }
h3 { font-size: 1rem; margin: 1.5rem 0 .4rem }
h2, h3, h2 + p { break-after: avoid }
p { margin: .4rem 0 }
.note, dt { color: var(--soft) }
.files { list-style: none; margin: .5rem 0; padding: 0 }
a { color: var(--c0) }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; margin: 0 0 .6rem }
dd { margin: 0 }
.alert { padding: .4rem .7rem; border-left: 4px solid }
.alert.wrong, tr.wrong { color: var(--bad); background: var(--bad-ground); font-weight: 600 }
.alert.unchecked, tr.unchecked { color: var(--doubt); background: var(--doubt-ground) }
.scroll { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; overflow-wrap: normal;
  border-bottom: 1px solid var(--rule) }
td { white-space: nowrap }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
.plots { display: grid; gap: 1.5rem 2.5rem; margin-top: 1rem;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 25rem), 1fr)) }
figure { margin: 0; max-width: 36rem; break-inside: avoid }
figcaption { font-weight: 600 }
figure > svg { display: block; width: 100%; overflow: visible }
text { font-size: 12px; fill: var(--ink) }
text.middle { text-anchor: middle }
text.end { text-anchor: end }
text.group { font-weight: 600; stroke: var(--paper); stroke-width: 4; paint-order: stroke }
text.wrong { fill: var(--bad); font-weight: 600 }
path { fill: none; stroke: currentColor }
.grid { stroke: var(--rule) }
.guide { stroke-dasharray: 4 3 }
.line { stroke-width: 1.6; stroke-dasharray: var(--dash, none) }
.spread { stroke-width: 1.2 }
.solid { fill: currentColor }
.hollow { fill: var(--paper); stroke-width: 1.4 }
.cross { stroke: var(--bad); stroke-width: 2.2 }
.s0 { color: var(--c0) }
.s1 { color: var(--c1); --dash: 7 3 }
.s2 { color: var(--c2); --dash: 2 2 }
.s3 { color: var(--c3); --dash: 8 2 2 2 }
.s4 { color: var(--c4); --dash: 4 4 }
.s5 { color: var(--c5); --dash: 12 3 }
.s6 { color: var(--c6); --dash: 1 4 }
.s7 { color: var(--c7); --dash: 6 2 1 2 1 2 }
.legend { list-style: none; margin: .3rem 0 0; padding: 0; font-size: .85rem }
.legend li { display: flex; gap: .5rem }
.legend svg { flex: none; width: 40px; height: 20px }
@media (max-width: 30rem) { dl { display: block } dd { margin-left: 1rem } }
@media print {
  body { font-size: 10pt; padding: 0; print-color-adjust: exact }
  .plots { grid-template-columns: 1fr 1fr; gap: 1rem 1.5rem }
  .scroll { overflow: visible }
  table, .legend { font-size: 8pt }
  th, td { white-space: normal; padding: .1rem .3rem }
  tr { break-inside: avoid }
}
)css";

}  // namespace headrace::bench::report
