// The chart of a run: a bar is picked by pointer or arrow keys, and leads to its call.

function pickBar(chart, slot) {
  chart.querySelector(".picked")?.classList.remove("picked");
  slot.classList.add("picked");
  chart.querySelector(".reading").textContent = slot.dataset.reading;
  chart.ariaValueNow = [...chart.querySelectorAll(".slot")].indexOf(slot) + 1;
  chart.ariaValueText = slot.dataset.reading;
}

// Not "pointerover": scrolling under a resting pointer would undo what the keys picked.
on("pointermove", ".slot", (slot) => pickBar(slot.closest(".chart"), slot));
on("click", ".slot", (slot) => goTo(`call-${slot.dataset.call}`));
on("focusin", ".chart", (chart) => pickBar(chart, chart.querySelector(".picked") ?? chart.querySelector(".slot")));
on("keydown", ".chart", (chart, event) => {
  const slots = [...chart.querySelectorAll(".slot")];
  const at = chart.ariaValueNow - 1;
  const wanted = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: slots.length - 1 }[event.key];
  if (event.key === "Enter") goTo(`call-${slots[at].dataset.call}`);
  if (wanted === undefined) return;
  event.preventDefault();
  pickBar(chart, slots[wanted] ?? slots[at]);
});
