// The two panes beside a run's tree, which the server draws: the conversation, and the selected span.
(() => {
  const { el, json } = window.mechtraceDom;
  const ask = (path, query) => json(`${path}?${new URLSearchParams(query)}`);
  const MOST_HIGHLIGHTS = 1000;
  let searched = [];

  function placesIn(pane) {
    const either = new RegExp(searched.map((word) => word.replace(/[^\p{L}\p{N}]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`)).join("|"), "giu");
    const walker = document.createTreeWalker(pane, NodeFilter.SHOW_TEXT);
    const places = [];
    while (searched.length && places.length < MOST_HIGHLIGHTS && walker.nextNode()) {
      for (const found of [...walker.currentNode.data.matchAll(either)].slice(0, MOST_HIGHLIGHTS)) {
        const place = new Range();
        place.setStart(walker.currentNode, found.index);
        place.setEnd(walker.currentNode, found.index + found[0].length);
        places.push(place);
      }
    }
    return places;
  }

  // Marks the words in both panes, and brings the first one of the selected span into view.
  function highlight(words = searched) {
    searched = words;
    const [detail, chat] = ["detail", "chat"].map((id) => document.getElementById(id));
    const places = [detail, chat].filter(Boolean).flatMap(placesIn);
    CSS.highlights?.set("searched", new Highlight(...places));
    const holder = places[0]?.startContainer.parentElement;
    if (!detail?.contains(holder)) return;
    if (!holder.closest("summary")) holder.closest("details")?.setAttribute("open", "");
    for (const box of [holder.closest("pre"), detail].filter(Boolean)) {
      const below = places[0].getBoundingClientRect().bottom - box.getBoundingClientRect().bottom;
      if (below > 0) box.scrollTop += below + box.clientHeight / 2;
    }
  }

  function fill(pane, answer, retry) {
    pane.ariaBusy = false;
    if (answer.problem) pane.replaceChildren(el("p", { className: "notice", role: "alert" }, answer.problem), el("button", { onclick: retry }, "Try again"));
    else pane.innerHTML = answer.html;
    pane.scrollTop = 0;
    highlight();
  }

  // `shown` resolves once the pane has the span that was last asked for.
  function detailPane(pane) {
    const self = { shown: Promise.resolve(), show };
    let wanted;
    async function load(span, wait) {
      await new Promise((resolve) => setTimeout(resolve, wait));
      const answer = span === wanted && (await ask("/_span.json", span));
      if (span !== wanted) return self.shown;
      fill(pane, answer, () => show(span));
    }
    function show(span) {
      const wait = wanted ? 80 : 0; // a key that is held down asks for only the last span
      [wanted, pane.ariaBusy] = [span, true];
      self.shown = load(span, wait);
    }
    return self;
  }

  // Gives a function that shows the part of the conversation for a row of the tree.
  function chatPane(pane, run, choose) {
    let rows, loading, chosen;
    function mark() {
      const bubbles = [...pane.querySelectorAll(".bubble")];
      for (const bubble of bubbles) bubble.ariaCurrent = Number(bubble.dataset.row) === chosen || null;
      const near = bubbles.find((bubble) => Number(bubble.dataset.row) >= chosen);
      const top = near && near.offsetTop - pane.scrollTop;
      if (near && (top < 0 || top > pane.clientHeight - 60)) pane.scrollTop = near.offsetTop - pane.clientHeight / 3;
    }
    async function load(row) {
      const mine = (loading = ask("/_chat.json", { id: run, row }));
      const answer = await mine;
      if (mine !== loading) return;
      [rows, loading] = [answer.rows, null];
      fill(pane, answer, () => load(row));
      for (const prompt of pane.querySelectorAll("pre:has(mark)")) prompt.scrollTop = prompt.querySelector("mark").offsetTop - 60;
      if (chosen === row) mark();
      else show(chosen);
    }
    function show(row) {
      chosen = row;
      if (rows && row >= rows[0] && row < rows[1]) mark();
      else if (!loading) load(row);
    }
    pane.onclick = ({ target }) => {
      const bubble = target.closest(".bubble");
      if (target.dataset.page) choose(Number(target.dataset.page));
      else if (bubble && !target.closest("a") && !String(getSelection())) {
        const top = pane.scrollTop;
        choose(Number(bubble.dataset.row));
        pane.scrollTop = top;
      }
    };
    return show;
  }

  Object.assign(window.mechtraceDom, { detailPane, chatPane, highlight });
})();
