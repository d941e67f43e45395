// The page holds a precomputed state for each value of each slider. This script selects one and displays it.
for (const experiment of document.querySelectorAll(".experiment")) {
  const findElement = (selector) => experiment.querySelector(selector);
  const { states, optimalState, optimalValue } = JSON.parse(findElement("script").textContent);
  const slider = findElement("input");

  const setAttributes = (selector, attributes) => {
    for (const [name, value] of Object.entries(attributes)) findElement(selector).setAttribute(name, value);
  };
  const showState = (state) => {
    findElement(".value").textContent = state.value;
    findElement(".mse").textContent = state.mse;
    setAttributes(".current-line", state.line);
    setAttributes(".current-point", state.point);
  };

  slider.addEventListener("input", () => {
    const stateIndex = Math.round((slider.value - slider.min) / slider.step);
    showState(states[stateIndex]);
  });
  findElement("button").addEventListener("click", () => {
    slider.value = optimalValue; // the slider rounds to its nearest step, but the state shown is the exact minimum
    showState(optimalState);
  });
}
