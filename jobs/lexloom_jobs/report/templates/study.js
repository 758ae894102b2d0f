
const legend = { orientation: "h", x: 0, y: 1.08 };
const getSelectedPair = () => pairs[document.getElementById("pair-select").selectedIndex];

function createDocumentCard(row) {
  const [id, wordCount, excerpt] = study.documents[row];
  return Object.assign(createElement("div", createElement("small", `${row}: ${id}, ${wordCount} words`), excerpt), { className: "text-card" });
}

function showDisagreements() {
  const { first, second, index } = getSelectedPair();
  const titles = ["Agreement", "Text", `Nearest by ${first}`, `Nearest by ${second}`];
  const createCell = (content, column) => {
    const cell = createElement("td", content);
    cell.dataset.label = titles[column];
    return cell;
  };
  const rows = study.pairs[index].disagreements.map(({ row, correlation, nearest }) => (
    createElement("tr", ...[correlation.toFixed(2), ...[row, ...nearest].map(createDocumentCard)].map(createCell))
  ));
  const header = createElement("thead", createElement("tr", ...titles.map((title) => createElement("th", title))));
  const children = rows.length ? [header, ...rows] : [createElement("tr", createElement("td", "No text stands out."))];
  document.getElementById("disagreements").replaceChildren(...children);
}

function getSelectedExample(name, element) {
  const getSelectedIndex = (className) => element.closest("section").querySelector(`select.${className}`).selectedIndex;
  const example = study.examples[name][getSelectedIndex("text")];
  const { h0, h1 } = example.layers[getSelectedIndex("layer")];
  return { ...example, bars: [h0.map((death) => [0, death]), h1] };
}

const getColumn = (rows, index) => rows.map((row) => row[index]);
const createHomologyTraces = (createTrace) => [BLUE, ORANGE].map((color, degree) => ({ name: `H${degree}`, ...createTrace(degree, color) }));
const formatComponentTitle = ({ variance }, index) => (
  `component ${index + 1}${variance ? ` (${Math.round(100 * (variance[index] - (variance[index - 1] ?? 0)))}%)` : ""}`
);
const createPathTrace = ({ tokens, path }) => ({
  x: getColumn(path, 0), y: getColumn(path, 1), mode: "lines+markers", line: { color: "#c9cfdb", width: 1 },
  text: tokens.map((token, index) => `${index + 1}: ${escapeHtml(token)}`), hoverinfo: "text",
});
const colorByPosition = ({ tokens }) => (
  { color: tokens.map((_, index) => index + 1), colorscale: "Viridis", colorbar: { thickness: 12, title: { text: "token" } } }
);

Object.assign(plotBuilders, {
  correlations: (key) => {
    const { order } = study;
    const z = order.map(() => order.map(() => null));
    for (const pair of pairs) {
      const [row, column] = [order.indexOf(pair.first), order.indexOf(pair.second)];
      z[row][column] = z[column][row] = pair[key];
    }
    const categoryAxis = { type: "category", showgrid: false };
    return [
      { type: "heatmap", x: order, y: order, z, zmin: -1, zmax: 1, xgap: 2, ygap: 2, hoverongaps: false,
        colorscale: [[0, "#c2452d"], [0.5, "#f4f5f8"], [1, BLUE]], colorbar: { thickness: 12 },
        texttemplate: order.length <= 12 ? "%{z:.2f}" : "", hovertemplate: "%{y} and %{x}: %{z:.3f}<extra></extra>" },
      { xaxis: createAxis("", categoryAxis), yaxis: createAxis("", { ...categoryAxis, autorange: "reversed" }) },
    ];
  },

  variates: () => {
    const { first, second, index } = getSelectedPair();
    const { variates } = study.pairs[index];
    return [
      { x: getColumn(variates, 0), y: getColumn(variates, 1), mode: "markers", marker: { color: BLUE, opacity: 0.7 }, hoverinfo: "x+y" },
      { xaxis: createAxis(first), yaxis: createAxis(second) },
    ];
  },

  hausdorff: () => {
    const { first, second, index } = getSelectedPair();
    const traces = [["entry_distance", "largest entry", BLUE], ["row_distance", "rows as points", ORANGE]].map(([key, name, color]) => {
      const [alphas = [], distances = []] = study.pairs[index].curves[key];
      return { name, x: alphas.slice(1), y: distances.slice(1).map((distance) => distance / distances[0]), mode: "lines", line: { color } };
    });
    return [
      traces,
      { legend, xaxis: createAxis(`α, which scales ${first} to ${second}`, { type: "log", minorloglabels: "complete" }),
        yaxis: createAxis("distance, as a fraction of that at α = 0", { range: [0, 1.5] }) },
    ];
  },

  heatMap: (name) => {
    const squareAxis = { constrain: "domain", showgrid: false, showticklabels: study.cells.at(-1) === study.cells.length - 1 };
    return [
      { type: "heatmap", z: study.distances[name].cells, colorscale: "Viridis", colorbar: { thickness: 12 }, hoverinfo: "none" },
      { xaxis: createAxis("text", squareAxis), yaxis: createAxis("text", { ...squareAxis, autorange: "reversed", scaleanchor: "x" }) },
      ({ x, y, z }) => [createElement("b", `Distance ${z}`), createDocumentCard(study.cells[y]), createDocumentCard(study.cells[x])],
    ];
  },

  mds: (name) => {
    const [x, y] = study.distances[name].points;
    const marker = { size: x.length > 500 ? 4 : 8, color: study.points.map((row) => study.documents[row][1]),
      colorscale: "Viridis", colorbar: { thickness: 12, title: { text: "words" } } };
    return [
      { x, y, mode: "markers", marker, hoverinfo: "none" },
      { xaxis: createAxis("first axis"), yaxis: createAxis("second axis", { scaleanchor: "x" }) },
      ({ pointNumber }) => [createDocumentCard(study.points[pointNumber])],
    ];
  },

  diagram: (name, element) => {
    const { bars } = getSelectedExample(name, element);
    const maxDeath = Math.max(0, ...getColumn(bars.flat(), 1));
    const diagonal = { x: [0, maxDeath], y: [0, maxDeath], mode: "lines", line: { color: "#b9c0cf", width: 1 }, hoverinfo: "skip", showlegend: false };
    return [
      [diagonal, ...createHomologyTraces((degree, color) => (
        { x: getColumn(bars[degree], 0), y: getColumn(bars[degree], 1), mode: "markers", marker: { color, size: 5 } }
      ))],
      { legend, xaxis: createAxis("birth"), yaxis: createAxis("death") },
    ];
  },

  barcode: (name, element) => {
    const { bars } = getSelectedExample(name, element);
    const traces = createHomologyTraces((degree, color) => {
      const sortedBars = bars[degree].toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
      const heights = sortedBars.map((_, index) => index + degree * bars[0].length);
      return { x: sortedBars.flatMap((bar) => [...bar, null]), y: heights.flatMap((y) => [y, y, null]), mode: "lines",
        line: { color, width: 1.5 }, hoverinfo: "x" };
    });
    return [traces, { legend, xaxis: createAxis("distance"), yaxis: { visible: false } }];
  },

  path: (name, element) => {
    const example = getSelectedExample(name, element);
    // An arrow takes its direction from the token before it, so the first token gets a circle instead.
    const firstTokenTrace = createPathTrace({ tokens: example.tokens.slice(0, 1), path: example.path.slice(0, 1) });
    return [
      [{ ...createPathTrace(example), marker: { ...colorByPosition(example), symbol: "arrow", angleref: "previous", size: 10 } },
        { ...firstTokenTrace, marker: { color: "#440154", size: 9 } }],
      { showlegend: false, xaxis: createAxis(formatComponentTitle(example, 0)), yaxis: createAxis(formatComponentTitle(example, 1)) },
    ];
  },

  path3d: (name, element) => {
    const example = getSelectedExample(name, element);
    const [xaxis, yaxis, zaxis] = [0, 1, 2].map((index) => ({ title: { text: formatComponentTitle(example, index) } }));
    return [
      { ...createPathTrace(example), type: "scatter3d", z: getColumn(example.path, 2), marker: { ...colorByPosition(example), size: 3 },
        line: { color: colorByPosition(example).color, colorscale: "Viridis", width: 2 } },
      { scene: { xaxis, yaxis, zaxis, aspectmode: "cube", camera: { eye: { x: 1.8, y: 1.8, z: 1 } } } },
    ];
  },

  layers: (name, element) => {
    // Layers differ in scale, so total H1 persistence is divided by the mean H0 persistence.
    const { layers } = getSelectedExample(name, element);
    const sumValues = (values) => values.reduce((sum, value) => sum + value, 0);
    const x = getColumn(layers, "layer");
    const meanH0Persistence = layers.map(({ h0 }) => sumValues(h0) / h0.length);
    const relativeH1Persistence = layers.map(({ h1 }, index) => sumValues(h1.map(([birth, death]) => death - birth)) / meanH0Persistence[index]);
    return [
      [{ name: "mean H0 bar", x, y: meanH0Persistence, line: { color: BLUE } },
        { name: "sum of H1 bars, in mean H0 bars", x, y: relativeH1Persistence, line: { color: ORANGE }, yaxis: "y2" }],
      { legend, xaxis: createAxis("layer"), yaxis: createAxis("H0", { rangemode: "tozero" }),
        yaxis2: createAxis("H1", { overlaying: "y", side: "right", rangemode: "tozero", showgrid: false }) },
    ];
  },
});

function applySelection(section) {
  if (section.id === "pair") showDisagreements();
  redrawPlots(section);
}

for (const section of document.querySelectorAll("section:has(select)")) {
  section.querySelectorAll("select").forEach((select) => select.addEventListener("change", () => applySelection(section)));
  // After Back, the browser restores the menus later than this script runs, and fires no change event.
  addEventListener("pageshow", () => setTimeout(applySelection, 0, section));
  applySelection(section);
}
