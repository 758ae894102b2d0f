Object.assign(plotBuilders, {
  singularValues: (name) => [
    { y: spaces[name].singular_values, x0: 1, mode: "lines", line: { color: BLUE },
      hovertemplate: "%{x}: %{y:.4g}<extra></extra>" },
    { xaxis: createAxis("rank"), yaxis: createAxis("singular value", { type: "log", minorloglabels: "complete" }) },
  ],

  curve: (name) => [
    [["training", "training", BLUE], ["held_out", "held out", ORANGE]].map(([key, label, color]) => (
      { y: spaces[name].curve[key], name: label, mode: "lines", line: { color } }
    )),
    { legend: { orientation: "h", x: 0, y: 1.08 }, xaxis: createAxis({ static: "evaluations", mpo: "steps", "mpo-graph": "steps" }[spaces[name].settings?.method] ?? "passes"), yaxis: createAxis("objective") },
  ],

  projection: (name) => {
    // Labels cycle through six vertical offsets, because many words have similar cosines.
    const words = spaces[name].projection;
    const annotations = words.map(([text, x], index) => (
      { text, x, y: 0, ax: 0, ay: [-20, 20, -45, 45, -70, 70][index % 6], arrowwidth: 1, arrowhead: 0, arrowcolor: "#b9c0cf" }
    ));
    return [
      { x: words.map(([, x]) => x), y: words.map(() => 0), text: words.map(([word]) => word), mode: "lines+markers",
        line: { color: BLUE, width: 1 }, hovertemplate: "%{text}: %{x:.3f}<extra></extra>" },
      { annotations, xaxis: createAxis("cosine with woman − man"), yaxis: { visible: false } },
    ];
  },

  analogies: (name) => {
    const coveredCategories = Object.entries(spaces[name].analogies.categories).filter(([, { covered }]) => covered);
    const createBarTrace = (key, label, color) => ({
      type: "bar", orientation: "h", name: label, marker: { color }, y: coveredCategories.map(([category]) => category),
      x: coveredCategories.map(([, score]) => score[key]), customdata: coveredCategories.map(([, { covered }]) => covered),
      hovertemplate: "%{x:.1%} of %{customdata} questions",
    });
    return [
      [createBarTrace("top5", "top 5", "#c5d3f2"), createBarTrace("value", "first", BLUE)],
      { barmode: "overlay", legend: { orientation: "h", x: 0, y: 1.08 }, xaxis: createAxis("accuracy", { range: [0, 1] }), yaxis: createAxis("", { autorange: "reversed" }) },
    ];
  },
});
