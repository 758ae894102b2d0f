const { spaces, study, pairs } = JSON.parse(document.getElementById("data").textContent);

const BLUE = "#2f5fd0";
const ORANGE = "#d9731a";
const TOOLTIP_OFFSET_PIXELS = 14;
// Plotly's default buttons include a link to its site and one that uploads the data.
const BUTTONS_2D = ["toImage", "zoom2d", "pan2d", "resetScale2d"];
const BUTTONS_3D = ["toImage", "zoom3d", "pan3d", "tableRotation", "resetCameraLastSave3d"];
const isTouchScreen = matchMedia("(pointer: coarse)").matches;

// Plotly interprets tags in hover text, so corpus text must be escaped.
const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const createAxis = (text, options) => ({ title: { text }, zeroline: false, automargin: true, gridcolor: "#eceef3", ...options });

// By data-plot attribute. A builder takes the data-name attribute and the element, and returns
// [traces, layout, buildTooltip]. The optional buildTooltip maps a hovered point to the tooltip's children.
const plotBuilders = {};

function drawPlot(element) {
  const [traces, layout, buildTooltip] = plotBuilders[element.dataset.plot](element.dataset.name, element);
  const baseLayout = { margin: { l: 10, r: 10, t: 28, b: 10 }, font: { family: "system-ui, sans-serif" },
    hoverlabel: { align: "left" } };
  // On a touch screen, a drag across a 2-D plot must scroll the page. So must the wheel over a 3-D one.
  const isDraggable = "scene" in layout || !isTouchScreen;
  const config = { responsive: true, displaylogo: false, scrollZoom: false, displayModeBar: isDraggable && (isTouchScreen || "hover"),
    modeBarButtons: ["scene" in layout ? BUTTONS_3D : BUTTONS_2D] };
  Plotly.newPlot(element, [traces].flat(), { ...baseLayout, ...(isDraggable ? {} : { dragmode: false }), ...layout }, config);
  if (buildTooltip) {
    element.on("plotly_hover", ({ points: [point], event }) => showTooltip(buildTooltip(point), event));
    element.on("plotly_unhover", () => (tooltip.hidden = true));
  }
}

function redrawPlots(section) {
  section.querySelectorAll(".js-plotly-plot").forEach(drawPlot);
}

// A large study has tens of thousands of points, so each plot is drawn only when it approaches the viewport.
function drawPlotsLazily() {
  const pendingElements = new Set(document.querySelectorAll("[data-plot]"));
  const drawOnce = (element) => pendingElements.delete(element) && drawPlot(element);
  const observer = new IntersectionObserver(
    (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && drawOnce(target)), { rootMargin: "200px" });
  pendingElements.forEach((element) => observer.observe(element));
  addEventListener("beforeprint", () => pendingElements.forEach(drawOnce));
}

// String children become text nodes, never markup.
function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const tooltip = Object.assign(document.body.appendChild(createElement("div")), { id: "tooltip", hidden: true });

addEventListener("scroll", () => isTouchScreen && (tooltip.hidden = true));

function showTooltip(children, event) {
  tooltip.replaceChildren(...children);
  tooltip.hidden = false;
  const [x, y] = [event?.clientX ?? 0, event?.clientY ?? 0];
  const fitsOnRight = x + TOOLTIP_OFFSET_PIXELS + tooltip.offsetWidth < innerWidth;
  const left = fitsOnRight ? x + TOOLTIP_OFFSET_PIXELS : x - TOOLTIP_OFFSET_PIXELS - tooltip.offsetWidth;
  const top = Math.min(y + TOOLTIP_OFFSET_PIXELS, innerHeight - tooltip.offsetHeight);
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.max(0, top)}px`;
}
