// Selecting findings, and sending what was decided about them.
(() => {
  const boxes = (area) => [...area.querySelectorAll(".box[data-id]")];
  const isOn = (box) => box.getAttribute("aria-checked") === "true";
  const chosen = (area) => boxes(area).filter(isOn);
  let anchor = null;
  let draft = null;

  function update(area, everything) {
    const picked = chosen(area).length;
    const wholePage = picked === boxes(area).length;
    const count = everything ? Number(area.dataset.count) : picked;
    area.dataset.everything = everything ? "true" : "";
    area.querySelector(".box[data-page]").setAttribute("aria-checked", wholePage || (picked ? "mixed" : false));
    area.querySelector(".selected").textContent = count ? `${count.toLocaleString("en")} selected` : "";
    const more = area.querySelector(".select-all");
    if (more) more.hidden = everything || !wholePage;
    for (const button of area.querySelectorAll("[data-decide]")) button.setAttribute("aria-disabled", !count);
  }

  function select(area, box, extend) {
    const all = boxes(area);
    const on = !isOn(box);
    const ends = [all.indexOf(box), all.indexOf(extend && all.includes(anchor) ? anchor : box)].sort((a, b) => a - b);
    for (const one of box.dataset.page ? all : all.slice(ends[0], ends[1] + 1)) one.setAttribute("aria-checked", on);
    anchor = box;
    update(area, false);
    keepDraft(area);
  }

  function subject(area) {
    if (area.dataset.finding) return { ids: [area.dataset.finding] };
    if (area.dataset.everything) return { query: JSON.parse(area.dataset.query), count: Number(area.dataset.count) };
    return { ids: chosen(area).map((box) => box.dataset.id) };
  }

  async function decide(area, state) {
    const field = area.querySelector("textarea");
    const blankInBulk = !area.dataset.finding && !field.value.trim();
    if (blankInBulk && !state) {
      area.querySelector(".refusal").textContent = "Type a note first. To clear one, open its finding.";
      return field.focus();
    }
    const note = !blankInBulk && (field.value !== field.dataset.saved || !state) ? field.value : null;
    const refuse = (problem) => (area.querySelector(".refusal").textContent = problem);
    const kept = draft;
    draft = null;
    if (!(await window.mechtraceDom.post("/_triage", { ...subject(area), state: state || null, note }, refuse))) draft = kept;
  }

  // A note that is being typed, and the selection, outlast a redraw.
  function keepDraft(area) {
    const field = area.querySelector("textarea");
    draft = { note: field.value === field.dataset.saved ? null : field.value, ids: new Set(chosen(area).map((box) => box.dataset.id)) };
  }
  addEventListener("input", ({ target }) => target.closest(".triage") && keepDraft(target.closest(".triage")));
  addEventListener("mechtrace:drawn", ({ detail }) => {
    const area = document.querySelector(".triage:has(textarea)");
    if (detail.moved) draft = null;
    if (!draft || !area) return;
    if (draft.note !== null) area.querySelector("textarea").value = draft.note;
    for (const box of boxes(area)) box.setAttribute("aria-checked", draft.ids.has(box.dataset.id));
    if (boxes(area).length) update(area, false);
  });

  addEventListener("click", (event) => {
    const button = event.target.closest?.(".triage button");
    if (!button || button.getAttribute("aria-disabled") === "true") return;
    const area = button.closest(".triage");
    if (button.matches(".box")) select(area, button, event.shiftKey);
    else if (button.matches(".select-all")) update(area, true);
    else decide(area, button.dataset.decide);
  });

  addEventListener("submit", (event) => {
    if (!event.target.dataset.others) return;
    event.preventDefault();
    const target = new URL(event.target.dataset.others, location.href);
    const words = event.target.querySelector("input").value.trim();
    if (words) target.searchParams.set("q", words);
    window.mechtraceDom.visit(target);
  });
})();
