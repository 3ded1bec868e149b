// A table's rows travel as gzipped, tab-separated lines. Only one page of them is ever in the document.
async function unpack(encoded) {
  const binary = atob(encoded), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return { lines: text.split("\n").slice(0, -1), folded: text.toLowerCase().split("\n").slice(0, -1) };
}

// Rows whose first cell is the query come first, then those whose first cell holds it, then the rest.
function matching({ lines, folded }, query) {
  if (!query) return lines;
  const ranks = [[], [], []];
  folded.forEach((line, row) => {
    const at = line.indexOf(query);
    if (at < 0) return;
    const firstCellEnd = line.indexOf("\t");
    ranks[at >= firstCellEnd ? 2 : query.length === firstCellEnd ? 0 : 1].push(lines[row]);
  });
  return ranks[0].concat(ranks[1], ranks[2]);
}

for (const section of document.querySelectorAll("section:has(input)")) {
  const search = section.querySelector("input"), status = section.querySelector("output");
  const [previous, next] = section.querySelectorAll("button");
  const sides = [...section.querySelectorAll("th")].map(heading => heading.style.textAlign);
  let unpacked, query, found, first = 0;

  const show = async move => {
    const table = await (unpacked ??= unpack(section.querySelector("script").textContent));
    const wanted = search.value.trim().toLowerCase();
    if (wanted !== query) [query, found, first] = [wanted, matching(table, wanted), 0];
    if (first + move >= 0 && first + move < found.length) first += move;
    const body = document.createElement("tbody"), shown = found.slice(first, first + PAGE_ROWS);
    for (const line of shown) {
      const row = body.insertRow();
      line.split("\t").forEach((text, column) => {
        const cell = row.insertCell();
        cell.textContent = text;
        cell.style.textAlign = sides[column];
      });
    }
    section.querySelector("tbody").replaceWith(body);
    const [from, to, all] = [first + 1, first + shown.length, found.length].map(count => count.toLocaleString("en"));
    status.textContent = found.length ? `${from} to ${to} of ${all}` : "No row matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= found.length;
  };
  search.addEventListener("input", () => show(0));
  previous.addEventListener("click", () => show(-PAGE_ROWS));
  next.addEventListener("click", () => show(PAGE_ROWS));
}
