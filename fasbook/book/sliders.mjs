// Draws the model that sliders.py computes. The default export is an anywidget module, for MyST.

function drawScores(element, model) {
  const { parameter, values, thresholds, distributions, colors } = model;
  element.innerHTML = `<div class="controls"></div><p role="status" style="margin:.4em 0"></p>
    <svg role="img" aria-label="Histogram of each class's scores" width="100%" height="250"
      font-size="12" fill="currentColor"></svg>`;
  const svg = element.querySelector("svg");

  function addSlider(name, options, index) {
    const label = document.createElement("label");
    label.style.cssText = "display:flex;gap:.6em;align-items:center;max-width:32em;min-height:2em";
    label.innerHTML = `<span style="width:5em"></span>
      <input type="range" max="${options.length - 1}" value="${index}" style="flex:1;min-width:0">
      <output style="width:3.5em"></output>`;
    const [title, input, output] = label.children;
    const showValue = () => (output.textContent = Number(options[input.value].toPrecision(3)));
    title.textContent = name;
    input.addEventListener("input", () => (showValue(), redraw()));
    showValue();
    element.firstChild.append(label);
    return input;
  }

  function redraw() {
    const distribution = distributions[valueSlider?.value ?? 0];
    const index = thresholdSlider.value;
    const apcer = distribution.attack.accepted[index].toFixed(1);
    const bpcer = (100 - distribution["bona fide"].accepted[index]).toFixed(1);
    element.querySelector("p").innerHTML = `
      <span style="color:${colors.attack}">■</span> Attacks accepted (pooled APCER): <b>${apcer}%</b><br>
      <span style="color:${colors["bona fide"]}">■</span> Bona fide rejected (BPCER): <b>${bpcer}%</b>`;

    const [left, right, top, bottom] = [46, (svg.clientWidth || 600) - 14, 10, 212];
    const [low, high] = [thresholds[0], thresholds.at(-1)];
    const peak = Math.max(1, ...Object.values(distribution).flatMap((item) => item.histogram));
    const yMax = 10 * Math.ceil(peak / 10);
    const getX = (fraction) => left + fraction * (right - left);
    const getY = (percent) => bottom - (percent / yMax) * (bottom - top);
    let markup = "";
    for (const fraction of [0, 0.2, 0.4, 0.6, 0.8, 1]) {
      const y = getY(fraction * yMax);
      markup += `<path d="M${left} ${y}H${right}" stroke="currentColor" opacity=".15"/>
        <text x="${left - 6}" y="${y + 4}" text-anchor="end">${Math.round(fraction * yMax)}</text>
        <text x="${getX(fraction)}" y="${bottom + 16}" text-anchor="middle">
          ${Number((low + fraction * (high - low)).toPrecision(2))}</text>`;
    }
    for (const [name, { histogram }] of Object.entries(distribution)) {
      const steps = histogram.map((share, i) => `V${getY(share)}H${getX((i + 1) / histogram.length)}`);
      markup += `<path d="M${left} ${bottom}${steps.join("")}V${bottom}" stroke="${colors[name]}"
        fill="${colors[name]}" fill-opacity=".25"/>`;
    }
    svg.innerHTML = `${markup}
      <path d="M${getX((thresholds[index] - low) / (high - low))} ${top}V${bottom}"
        stroke="currentColor" stroke-width="1.5" stroke-dasharray="6 4"/>
      <text x="${getX(0.5)}" y="246" text-anchor="middle">Score</text>
      <text transform="translate(11 ${getY(yMax / 2)}) rotate(-90)" text-anchor="middle">
        Share of the class (%)</text>`;
  }

  const valueSlider = parameter ? addSlider(parameter, values, model.valueIndex) : null;
  const thresholdSlider = addSlider("Threshold", thresholds, model.thresholdIndex);
  new ResizeObserver(redraw).observe(svg);
  redraw();
}

export default { render: ({ model, el }) => drawScores(el, model.get("scores")) };
