// Lays out the report. Names go in as text, never as markup.

/**
 * @typedef {{is: "gap"} | {is: "title", text: string}
 *   | {is: "paragraph", tone: string, lead: string, text: string}
 *   | {is: "bar", label: string, duration: string, percent: string, share: ?number}
 *   | {is: "table", title: string, names: string[], columns: string[][], hidden: number}} Block
 * @typedef {{from: number, width: number, bins: number[][], marks: [string, number, string][]}} Histogram
 * @typedef {{id: number, parent: ?number, name: string, ms: number, about: string, isCall: boolean}} Flame
 */

const ROWS_AT_ONCE = 100;

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * @type {{sections: Record<string, Block[]>, headings: string[], names: string[], rows: [?number, string][][],
 *   memory: {stepMs: ?number, steps: ?number[]}, flames: Flame[], withoutFindings: string}}
 */
const data = JSON.parse(find("#data").textContent);
const details = find("#details").textContent.split("\n");

/** @param {string} tag @param {object} properties @param {(Node | string)[]} children */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {HTMLElement} element @param {?number} share */
function withShare(element, share) {
  element.style.setProperty("--share", `${100 * (share ?? 0)}%`);
  return element;
}

/** @param {Block} block @returns {HTMLElement[]} */
function lay(block) {
  switch (block.is) {
    case "title":
      document.title = `${block.text.slice(0, 80)} – kernelscope`;
      return [make("h1", {}, block.text)];
    case "paragraph": {
      const lead = make(
        "span",
        { className: "lead" },
        block.tone === "warning" ? "" : block.lead.trimStart(),
      );
      return [
        make(block.tone === "heading" ? "h3" : "p", { className: block.tone }, lead, block.text),
      ];
    }
    case "bar": {
      const figures = [block.label, block.duration, block.percent].map((text) =>
        make("span", {}, text),
      );
      return [
        make(
          "div",
          { className: "meter" },
          ...figures,
          withShare(make("div", { className: "track" }), block.share),
        ),
      ];
    }
    case "table": {
      const [head, ...rows] = [block.title, ...block.names].map((name, line) => {
        const cells = block.columns.map((column) => make(line ? "td" : "th", {}, column[line]));
        return make("tr", {}, make("th", { title: name }, name), ...cells);
      });
      const table = make("table", {}, make("thead", {}, head), make("tbody", {}, ...rows));
      const more = block.hidden
        ? [make("p", { className: "faint" }, `and ${block.hidden.toLocaleString("en")} more`)]
        : [];
      return [make("div", { className: "scroll" }, table, ...more)];
    }
    default:
      return [];
  }
}

/** Side by side, from each gap to the next. @param {Block[]} blocks */
function grouped(blocks) {
  const groups = make("div", { className: "groups" });
  for (const block of blocks) {
    if (block.is === "gap") groups.append(make("div", {}));
    groups.lastElementChild?.append(...lay(block));
  }
  return groups;
}

// Charts are drawn once plotly.js, which comes last, has loaded, and again for each theme.

/** @type {Map<HTMLElement, () => {trace: object, layout: object}>} */
const charts = new Map();

/** @param {string} name */
function colour(name) {
  const probe = document.body.appendChild(make("span", {}));
  probe.style.color = `var(--${name})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

/** @param {HTMLElement} element */
function draw(element) {
  const { Plotly } = /** @type {any} */ (window);
  const chart = Plotly && !element.hidden && charts.get(element)?.();
  if (!chart) return;
  const axis = {
    gridcolor: colour("line"),
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 6,
    fixedrange: true,
  };
  const layout = {
    template: { layout: { xaxis: axis, yaxis: axis } },
    font: { family: "system-ui, sans-serif", color: colour("faint") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 0, r: 0, t: 0, b: 0 },
    height: 190,
    ...chart.layout,
  };
  element.style.height = `${layout.height}px`;
  Plotly.react(element, [chart.trace], layout, { displayModeBar: false, responsive: true });
}

function drawAll() {
  for (const element of charts.keys()) draw(element);
}

/** Plotly reads its labels as a kind of HTML. @param {string} text */
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** @param {Histogram} histogram */
function histogramChart({ from, width, bins, marks }) {
  /** @param {number} bin */
  const seconds = (bin) => 10 ** (from + bin * width - 9);
  const [warm, last] = [colour("warm"), bins[bins.length - 1][0]];
  const margin = Math.max((30 - last) / 2, 2);
  return {
    trace: {
      type: "bar",
      x: bins.map(([bin]) => seconds(bin)),
      y: bins.map(([, count]) => count),
      offset: 0,
      width: bins.map(([bin]) => seconds(bin + 0.9) - seconds(bin)),
      marker: { color: colour("accent") },
      hovertemplate: "%{y:,} from %{x}<extra></extra>",
    },
    layout: {
      xaxis: {
        type: "log",
        tickformat: ".3~s",
        ticksuffix: "s",
        range: [-margin, last + 1 + margin].map((bin) => Math.log10(seconds(bin))),
      },
      yaxis: { title: { text: "launches", standoff: 8 } },
      shapes: marks.map(([, at]) => {
        const x = 10 ** (at - 9);
        return {
          type: "line",
          x0: x,
          x1: x,
          yref: "paper",
          y0: 0,
          y1: 1,
          line: { color: warm, width: 1, dash: "dot" },
        };
      }),
      annotations: marks.map(([name, at, text], line) => ({
        text: `${name} ${text}`,
        x: at - 9,
        y: 1 - 0.13 * line,
        yref: "paper",
        yanchor: "top",
        xanchor: at - from > 0.8 * width * (last + margin) ? "right" : "left",
        showarrow: false,
        font: { color: warm },
        bgcolor: colour("card"),
      })),
    },
  };
}

/** @param {number[]} steps @param {number} stepMs */
function memoryChart(steps, stepMs) {
  const power = Math.min(Math.floor(Math.log2(Math.max(...steps, 1)) / 10), 4);
  const heights = [...steps, steps[steps.length - 1]].map((bytes) => bytes / 1024 ** power);
  return {
    trace: {
      x: heights.map((_, step) => (step * stepMs) / 1000),
      y: heights,
      mode: "lines",
      fill: "tozeroy",
      line: { shape: "hv", color: colour("accent") },
      hovertemplate: "%{y} at %{x}<extra></extra>",
    },
    layout: {
      xaxis: { ticksuffix: " s" },
      yaxis: { ticksuffix: ` ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`, hoverformat: ".3~r" },
    },
  };
}

/** @param {Flame[]} flames */
function flameChart(flames) {
  const depths = new Map();
  for (const { id, parent } of flames) depths.set(id, (depths.get(parent) ?? 0) + 1);
  const levels = Math.min(Math.max(...depths.values()), 16) + 1;
  const [scope, call] = [colour("warm"), colour("accent")];
  // Each is given what its children leave, so that rounding cannot make it narrower than they are.
  const own = new Map(flames.map(({ id, ms }) => [id, ms]));
  for (const { parent, ms } of flames) {
    if (parent !== null) own.set(parent, Math.max((own.get(parent) ?? 0) - ms, 0));
  }
  return {
    trace: {
      type: "icicle",
      ids: ["all", ...flames.map(({ id }) => `n${id}`)],
      parents: ["", ...flames.map(({ parent }) => (parent === null ? "all" : `n${parent}`))],
      labels: ["all (click a box to zoom)", ...flames.map(({ name }) => plain(name.slice(0, 100)))],
      values: [0, ...own.values()],
      hovertext: ["", ...flames.map(({ about }) => about)],
      hoverinfo: "label+text",
      marker: {
        colors: [colour("faint"), ...flames.map(({ isCall }) => (isCall ? call : scope))],
        line: { color: colour("card"), width: 1 },
      },
      leaf: { opacity: 1 },
      textfont: { color: colour("card") },
      tiling: { orientation: "v", flip: "y" },
      pathbar: { visible: false },
      maxdepth: levels,
    },
    layout: { height: 28 * levels, uniformtext: { minsize: 11, mode: "hide" } },
  };
}

// The table of kernels.

const view = { column: -1, isDescending: true, limit: ROWS_AT_ONCE, chosen: 0 };
const search = /** @type {HTMLInputElement} */ (find("#search"));
const lowerNames = data.names.map((name) => name.toLowerCase());
const histogram = make("div", {
  className: "chart",
  role: "img",
  ariaLabel: "Histogram of its durations",
});

/** @param {number} kernel */
function choose(kernel) {
  view.chosen = kernel;
  find("#list").querySelector(".chosen")?.classList.remove("chosen");
  find("#list").querySelector(`[data-kernel="${kernel}"]`)?.classList.add("chosen");
  /** @type {[Block[], ?Histogram]} */
  const [blocks, bins] = JSON.parse(details[kernel]);
  const firstTable = blocks.findIndex((block) => block.is === "table");
  const [[name, ...facts], rest] = [
    blocks.slice(0, firstTable).flatMap(lay),
    blocks.slice(firstTable),
  ];
  /** @param {Block} block */
  const isNarrow = (block) => block.is === "table" && block.columns.length <= 2;
  histogram.hidden = !bins;
  find("#detail").replaceChildren(
    name,
    make("div", { className: "facts" }, ...facts),
    histogram,
    make("div", { className: "groups" }, ...rest.filter(isNarrow).flatMap(lay)),
    ...rest.filter((block) => !isNarrow(block)).flatMap(lay),
  );
  if (bins) charts.set(histogram, () => histogramChart(bins));
  draw(histogram);
}

/** @param {number} a @param {number} b */
function order(a, b) {
  const sign = view.isDescending ? -1 : 1;
  if (view.column === 0) return sign * (lowerNames[a] < lowerNames[b] ? -1 : 1);
  const [x, y] = [data.rows[a][view.column - 1][0], data.rows[b][view.column - 1][0]];
  return x === null || y === null ? Number(x === null) - Number(y === null) : sign * (x - y);
}

function listKernels() {
  const wanted = search.value.trim().toLowerCase();
  const kernels = [...lowerNames.keys()].filter((kernel) => lowerNames[kernel].includes(wanted));
  if (view.column >= 0) kernels.sort(order);
  const share = data.headings.indexOf("share");
  const rows = kernels.slice(0, view.limit).map((kernel, line) => {
    const button = make(
      "button",
      { type: "button", title: data.names[kernel], tabIndex: line ? -1 : 0 },
      data.names[kernel],
    );
    const name = withShare(make("th", {}, button), (data.rows[kernel][share]?.[0] ?? 0) / 100);
    const cells = data.rows[kernel].map(([, text]) => make("td", {}, text));
    const row = make(
      "tr",
      { className: kernel === view.chosen ? "chosen" : "", onclick: () => choose(kernel) },
      name,
      ...cells,
    );
    row.dataset.kernel = `${kernel}`;
    return row;
  });
  find("#list tbody").replaceChildren(...rows);
  const [shown, all] = [rows.length, wanted ? kernels.length : lowerNames.length].map((count) =>
    count.toLocaleString("en"),
  );
  find("#shown").textContent =
    rows.length < lowerNames.length
      ? `${shown} of ${all} kernels${wanted ? " that match" : ""}`
      : "";
  find("#more").hidden = rows.length === kernels.length;
}

function setUpKernels() {
  /** @type {HTMLElement[]} */
  const headings = ["kernel", ...data.headings].map((text, column) => {
    const sort = () => {
      Object.assign(view, {
        column,
        isDescending: view.column === column ? !view.isDescending : column > 0,
      });
      for (const heading of headings) heading.removeAttribute("aria-sort");
      headings[column].ariaSort = view.isDescending ? "descending" : "ascending";
      listKernels();
    };
    return make("th", {}, make("button", { type: "button", onclick: sort }, text));
  });
  find("#list thead tr").append(...headings);
  search.oninput = listKernels;
  find("#more").onclick = () => {
    view.limit += 5 * ROWS_AT_ONCE;
    listKernels();
  };
  find("#list tbody").onkeydown = (event) => {
    const row = /** @type {HTMLElement} */ (event.target).closest("tr");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[
      event.key
    ]?.querySelector("button");
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  };
  listKernels();
  choose(0);
}

function setUp() {
  const { sections, memory, flames } = data;
  find("#title").append(...sections.title.flatMap(lay));
  const findings = sections.findings.flatMap(lay).slice(1);
  find("#findings").classList.toggle("has-some", findings.length > 0);
  find("#findings").append(
    make("h2", {}, "What to fix"),
    ...(findings.length ? findings : [data.withoutFindings]),
  );
  find("#time").append(grouped(sections.time));
  for (const name of ["memory", "transfers", "builds", "scopes"])
    find(`#${name}`).append(...sections[name].flatMap(lay));
  find("#scopes").append(...sections.calls.flatMap(lay));
  for (const name of ["time", "memory", "transfers", "builds"])
    find(`#${name}`).hidden = !sections[name].length;
  find("#scopes").hidden = !sections.scopes.length && !sections.calls.length;
  find("#kernels").hidden = !data.names.length;

  const { steps, stepMs } = memory;
  if (steps?.length && stepMs) charts.set(find("#over-time"), () => memoryChart(steps, stepMs));
  if (flames.length) charts.set(find("#flames"), () => flameChart(flames));
  if (data.names.length) setUpKernels();

  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = drawAll;
  find("#theme").onclick = () => {
    const { style } = document.documentElement;
    style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches)
      ? "light"
      : "dark";
    drawAll();
  };
  addEventListener("load", drawAll);
}

setUp();
