"""What a reply's text becomes, and above all what it never does."""

from playwright.sync_api import expect

RENDER = """async (texts) => {
  const { MarkdownView } = await import("./markdown/render.js");
  const shape = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.matches("figure")) return `code(${node.querySelector("pre").textContent})`;
    if (node.matches("input")) return node.checked ? "☑" : "☐";
    const inner = [...node.childNodes].map(shape).join("");
    return node.matches("div, span, thead, tbody") ? inner : `${node.localName}(${inner})`;
  };
  return texts.map((text) => {
    const whole = new MarkdownView();
    whole.show(text);
    const streamed = new MarkdownView();
    for (let end = 1; end <= text.length; ++end) streamed.show(text.slice(0, end));
    return streamed.element.isEqualNode(whole.element) ? shape(whole.element) : "differs when it is streamed";
  });
}"""

SHAPES = {
    "a\nb\n\nc": "p(abr()b)p(c)",
    "# A #\n###### B\n#C": "h2(A)h6(B)p(#C)",
    "A\n===\n\n---": "h2(A)hr()",
    "*a* **b** ***c*** ~~d~~": "p(em(a) strong(b) em(strong(c)) del(d))",
    "*a**b**c*": "p(em(astrong(b)c))",
    "snake_case_name, 2 * 3 * 4, **open": "p(snake_case_name, 2 * 3 * 4, **open)",
    "**“引号”**之后": "p(strong(“引号”)之后)",
    "`*a*` `` ` `` \\*b\\* &amp;": "p(code(*a*) code(`) *b* &)",
    "$5 or $10": "p($5 or $10)",
    "- a\n  - b\n- c": "ul(li(p(a)ul(li(p(b))))li(p(c)))",
    "1. a\n\n   ```\n   x\n   ```\n2. b": "ol(li(p(a)code(x))li(p(b)))",
    "- [x] a\n- [ ] b": "ul(li(☑p(a))li(☐p(b)))",
    "> a\n> - b": "blockquote(p(a)ul(li(p(b))))",
    "````md\n```\n*x*\n```\n````": "code(```\n*x*\n```)",
    "```js\nlet s = '/*'; // 1": "code(let s = '/*'; // 1)",
    "| a | b |\n|---|--:|\n| 1 \\| 2 | 3 | 4 |": "table(tr(th(a)th(b))tr(td(1 | 2)td(3 | 4)))",
    "[a *b*](https://a.invalid/x_(y)), see https://b.invalid.": "p(a(a em(b)), see a(https://b.invalid).)",
    "std::vector<int> a[1][2];": "p(std::vector<int> a[1][2];)",
}


def test_markdown_becomes_the_same_elements_whole_or_streamed(page):
    assert dict(zip(SHAPES, page.tab.evaluate(RENDER, list(SHAPES)), strict=True)) == SHAPES


def test_deep_and_unclosed_markup_keeps_its_text(page):
    texts = ["> " * 5000 + "end", "- " * 5000 + "end", "[" * 20000 + "end", "*a " * 9000 + "end" + " a*" * 9000]
    script = """async (texts) => {
      const { MarkdownView } = await import("./markdown/render.js");
      return texts.map((text) => {
        const view = new MarkdownView();
        view.show(text);
        return view.element.textContent.includes("end");
      });
    }"""
    assert page.tab.evaluate(script, texts) == [True] * len(texts)


def test_formulas_become_mathml(page):
    script = """async (text) => {
      const { MarkdownView } = await import("./markdown/render.js");
      const view = new MarkdownView();
      view.show(text);
      document.body.append(view.element);
    }"""
    page.tab.evaluate(
        script, "So $x^2 \\in \\mathbb{R} \\mathcal{A}$, and $\\nonsense$:\n\\[\n\\frac{a}{b} = \\boxed{\\pmb{c}}\n\\]"
    )
    expect(page.tab.locator("p math msup")).to_have_text("x2")
    expect(page.tab.locator("p math mi[mathvariant]")).to_have_text(["ℝ", "𝒜"])
    expect(page.tab.locator("math[display=block] mfrac")).to_have_text("ab")
    expect(page.tab.locator(".formula code")).to_have_text("\\nonsense")


def test_a_reply_full_of_html_and_script_links_stays_text(page, reciter):
    page.ask("<img src=x onerror='window.ran = 1'>", reciter.says("hostile"))
    for _ in ("as it arrives", "from storage"):
        expect(page.answer).to_contain_text('<script>window.ran = 1</script><img src="x" onerror="window.ran = 1">')
        expect(page.answer).to_contain_text("one (javascript:window.ran=1)")
        expect(page.answer.locator("pre")).to_have_text("</code></pre><script>window.ran = 1</script>")
        expect(page.answer.locator("math")).to_have_count(1)
        expect(page.tab.locator("#thread, #conversations").locator("script, img, iframe, style, b")).to_have_count(0)
        attributes = page.answer.locator("*").evaluate_all(
            "all => all.flatMap((each) => [...each.attributes].map(({ name, value }) => [name, value]))"
        )
        assert not [name for name, _ in attributes if name.startswith("on") or name == "src"]
        addresses = {value for name, value in attributes if name == "href"} - {"#icon-copy"}
        assert addresses and all(address.startswith("https://elsewhere.invalid/") for address in addresses)
        expect(page.answer.get_by_role("link", name="Image: spy")).to_have_attribute("rel", "noopener noreferrer")
        assert page.tab.evaluate("window.ran") is None
        page.reload()


def test_the_browser_is_told_to_parse_no_html_and_to_load_nothing_from_elsewhere(page, server):
    with server.open("/") as response:
        policy = dict(rule.split(" ", 1) for rule in response.headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    script = "() => { try { document.body.innerHTML = '<p>'; } catch (error) { return error.name; } }"
    assert page.tab.evaluate(script) == "TypeError"
