// Buttons that change the store, copy a command or undo, and the line that says what they did.
(() => {
  const { el, json } = window.mechtraceDom;
  let hiding;

  function tell(text, undo) {
    const toast = document.getElementById("toast");
    const button = undo && el("button", { onclick: () => post("/_undo", { undo }) }, "Undo");
    toast.replaceChildren(el("span", {}, text), ...(button ? [button] : []));
    clearTimeout(hiding);
    hiding = setTimeout(() => toast.replaceChildren(), undo ? 30000 : 8000);
  }

  // The server answers with a `problem`, a `question` to agree to, or what it `did`.
  async function post(url, body, onProblem = tell) {
    const answer = await json(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
    if (answer.question) return confirm(`${answer.question}\n\nGo on?`) && post(url, { ...body, agreed: true }, onProblem);
    if (answer.problem) return void onProblem(answer.problem);
    tell(answer.did, answer.undo);
    dispatchEvent(new Event("mechtrace:redraw"));
    return true;
  }
  window.mechtraceDom.post = post;

  async function copy(code) {
    try {
      await navigator.clipboard.writeText(code.textContent);
      tell("Copied.");
    } catch {
      getSelection().selectAllChildren(code); // a page on plain HTTP from another machine has no clipboard
    }
  }

  addEventListener("click", ({ target }) => {
    if (target.dataset?.post) post(target.dataset.post, JSON.parse(target.dataset.body));
    else if (target.matches?.(".command button")) copy(target.parentNode.querySelector("code"));
  });

  addEventListener("input", ({ target }) => {
    if (target.name !== "expect") return;
    const quoted = `'${target.value.replaceAll("'", "'\\''")}'`;
    for (const slot of target.closest(".next-steps").querySelectorAll("[data-usual]")) {
      slot.textContent = target.value.trim() ? ` --expect ${quoted}` : slot.dataset.usual;
    }
  });
})();
