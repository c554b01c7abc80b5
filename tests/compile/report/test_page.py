from html.parser import HTMLParser

from quickthorn_compile.report import Chart, Facts, Heading, Table, Text, new_figure, render_page, render_text

HOSTILE = "<script>x</script> $\\nothing$ \x1b[2J"


def blocks():
    figure = new_figure()
    figure.subplots().set(title=HOSTILE.replace("\x1b", ""), xscale="log", xlim=(1, 1000))
    table = Table([HOSTILE, "n"], [[HOSTILE, "1"], ["b", "200"]], HOSTILE)
    return [Heading(HOSTILE), Text(HOSTILE), Facts([(HOSTILE,) * 3]), table, Chart(figure, HOSTILE)]


def test_a_page_keeps_text_as_text_and_loads_nothing():
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(render_page(HOSTILE, blocks()))
    assert "svg" in tags
    assert not {"script", "link", "img"} & set(tags)
    assert sum("<script>x</script> $\\nothing$" in text for text in texts) == 12
    assert not any("mathdefault" in text for text in texts)


def test_plain_text_cannot_steer_a_terminal():
    assert "\x1b" not in render_text(HOSTILE, blocks())


def test_plain_tables_set_text_left_and_numbers_right():
    assert render_text("T", [Table(["name", "n"], [["a", "200"]])]) == "T\n\n  name    n\n  a     200"
