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

SHOW = """async (text) => {
  const { MarkdownView } = await import("./markdown/render.js");
  const view = new MarkdownView();
  view.show(text);
  document.body.append(view.element);
}"""

SHAPES = {
    "a\nb\n\nc": "p(abr()b)p(c)",
    "# A #\n###### B\n#C": "h2(A)h6(B)p(#C)",
    "A\n===\n\n---": "h2(A)hr()",
    "*a* **b** ***c*** ~~d~~": "p(em(a) strong(b) em(strong(c)) del(d))",
    "*a**b**c*": "p(em(astrong(b)c))",
    "snake_case_name, 2 * 3 * 4, **open": "p(snake_case_name, 2 * 3 * 4, **open)",
    "用*.txt和*.md文件": "p(用*.txt和*.md文件)",
    "**“引号”**之后，是**“这个”**": "p(strong(“引号”)之后，是strong(“这个”))",
    "| a | b |\n|---|--:|\n| 1 \\| 2 | 3 | 4 |\n| 5 |": "table(tr(th(a)th(b))tr(td(1 | 2)td(3 | 4))tr(td(5)td()))",
    "`*a*` `` ` `` \\*b\\* &amp;": "p(code(*a*) code(`) *b* &)",
    "$5 or $10": "p($5 or $10)",
    "- a\n  - b\n- c": "ul(li(p(a)ul(li(p(b))))li(p(c)))",
    "1. a\n\n   ```\n   x\n   ```\n2. b": "ol(li(p(a)code(x))li(p(b)))",
    "- [x] a\n- [ ] b": "ul(li(☑p(a))li(☐p(b)))",
    "> a\n> - b": "blockquote(p(a)ul(li(p(b))))",
    "````md\n```\n*x*\n```\n````": "code(```\n*x*\n```)",
    "```js\nlet s = '/*'; // 1": "code(let s = '/*'; // 1)",
    "| a | b |\n|---|--:|\n| `1 \\| 2` | 3<br>4 |": "table(tr(th(a)th(b))tr(td(code(1 | 2))td(3br()4)))",
    "| a | b |\n|---|---|\n||": "table(tr(th(a)th(b))tr(td()td()))",
    "[a *b*](https://a.invalid/x_(y)), see https://b.invalid.": "p(a(a em(b)), see a(https://b.invalid).)",
    "https://a.invalid/__init__.py，之后": "p(a(https://a.invalid/__init__.py)，之后)",
    "std::vector<int> a[1][2]; f<std::byte>();": "p(std::vector<int> a[1][2]; f<std::byte>();)",
    "[a][1]\n\n[1]: b": "p([a][1])p([1]: b)",
    "A list is coming:\n-": "p(A list is coming:)",
    "a\n$$\nb\n- c\n$$\nd": "p(a)code(b\n- c)p(d)",  # KaTeX has not loaded yet
    "> \\[\n> a*b*\n> \\]": "blockquote(code(a*b*))",
}


def test_markdown_becomes_the_same_elements_whole_or_streamed(page):
    assert dict(zip(SHAPES, page.tab.evaluate(RENDER, list(SHAPES)), strict=True)) == SHAPES


def test_deep_and_unclosed_markup_keeps_its_text(page):
    texts = [
        "> " * 5000 + "end",
        "- " * 5000 + "end",
        "[" * 20000 + "end",
        "*a " * 9000 + "end" + " a*" * 9000,
        "*a " * 1500 + "end" + " a*" * 1500,
        # Without the parser's limits, these take quadratic time or memory.
        "[a](" * 100_000 + "end",
        "> # a\nb\n" * 400 + ">\n" * 30_000 + "end",
        "a|" * 2000 + "\n" + "-|" * 2000 + "\n" + "|\n" * 5000 + "end",
    ]
    script = """async (texts) => {
      const { MarkdownView } = await import("./markdown/render.js");
      return texts.map((text) => {
        const view = new MarkdownView();
        view.show(text);
        const isDeep = view.element.querySelector("em ".repeat(40));
        return view.element.textContent.includes("end") && !isDeep;
      });
    }"""
    assert page.tab.evaluate(script, texts) == [True] * len(texts)


def test_code_is_coloured_within_limits_and_never_changed(page):
    blocks = [
        ("Python3", "if a < 1:  # <b>\n\tprint('&amp;')"),
        ("c++", "// a\n" * 1999 + "int a;\nint b;"),
        ("js", "let a" + " " * 500),
        ("extend", "if 1"),
        ("__proto__", "if 1"),
    ]
    page.tab.evaluate(SHOW, "".join(f"```{language}\n{code}\n```\n" for language, code in blocks))
    expect(page.tab.locator("pre .keyword")).to_have_text(["if", "print"])
    expect(page.tab.locator("pre .comment")).to_have_count(2000)
    assert page.tab.locator(".markdown pre").all_text_contents() == [code for _, code in blocks]


def test_without_the_libraries_a_reply_is_plain_text(page):
    page.tab.route("**/libraries/*", lambda route: route.fulfill(status=404))
    page.tab.reload()
    page.tab.evaluate(SHOW, "# A\n\n**b** <i>")
    assert page.tab.locator(".markdown").inner_text() == "# A\n\n**b** <i>"


def test_each_library_is_served_with_its_licence(server):
    for name in ("katex", "markdown-it", "prism"):
        with server.open(f"/libraries/{name}-licence.txt") as response:
            assert b"Permission is hereby granted" in response.read()


def test_formulas_become_mathml(page):
    page.tab.evaluate(
        SHOW, "So $x^2 \\in \\mathbb{R} \\mathcal{A}$, and $\\nonsense$:\n\\[\n\\frac{a}{b} = \\boxed{\\pmb{c}}\n\\]"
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
    assert policy.pop("img-src") == "'self' data:"  # a user's own pictures, which no host is asked for
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    script = "() => { try { document.body.innerHTML = '<p>'; } catch (error) { return error.name; } }"
    assert page.tab.evaluate(script) == "TypeError"
