title: Hierarchical means
author: The hiermeans contributors
copyright: ""
only_build_toc_files: true
exclude_patterns: [_build, notebooks, ".*", "**.ipynb_checkpoints", "**hiermeans-results"]

execute:
  # Every notebook is run at build, but by tools/extension.py and not by MyST-NB.
  execute_notebooks: "off"
  stderr_output: warn

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

latex:
  latex_engine: xelatex
  use_jupyterbook_latex: false
  latex_documents:
    targetname: hiermeans.tex

sphinx:
  local_extensions:
    tools.extension: .
  config:
    # Jupyter Book's own list has sphinx_thebe, which throws a script error on every page.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinx_exercise
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - tools.extension
    language: en_GB
    project: Hierarchical means
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    exercise_style: solution_follow_exercise
    # Equations count from 1 on each page, as they do in JupyterLab and the handouts.
    math_numfig: false
    # The copy button leaves out an example's prompts and results, and a cell's output has none.
    copybutton_exclude: .linenos, .gp, .go
    copybutton_selector: ":not(.output) > div.highlight pre"
    default_role: py:obj
    autodoc_member_order: bysource
    autodoc_typehints: none
    add_module_names: false
    napoleon_use_param: false
    napoleon_use_rtype: false
    napoleon_preprocess_types: true
    # As fields, attributes that share an entry ("mean, sd : float") would be read as type and name.
    napoleon_custom_sections: [[Attributes, params_style]]
    toc_object_entries_show_parents: hide
    html_show_copyright: false
    html_use_index: false
    html_domain_indices: false
    html_theme_options:
      home_page_in_toc: true
      navbar_persistent: []
      navigation_with_keys: false
      search_bar_text: Search this book
      use_fullscreen_button: false
      footer_content_items: [extra-footer.html]
      extra_footer: >-
        The text and code of hiermeans are under the MIT licence.
        The data keep the credit of their sources.
    latex_use_xindy: false
    latex_domain_indices: false
    latex_table_style: [booktabs]
    latex_elements:
      papersize: a4paper
      extraclassoptions: openany,oneside
      figure_align: H
      pxunit: 0.56bp
      fncychap: ""
      printindex: ""
      sphinxsetup: VerbatimBorderColor={gray}{0.85}, VerbatimColor={gray}{0.96}
      fvset: \fvset{fontsize=\footnotesize}
      preamble: |
        \usepackage[labelformat=empty, font=small, margin=2em]{caption}
        \usepackage{adjustbox}
        \setmonofont{DejaVu Sans Mono}[Scale=0.88]
        \newcolumntype{T}{L}
        \setlength{\tymin}{0.21\linewidth}
        \appto{\sphinxthistablewithbooktabsstyle}{\def\sphinxhline{\addlinespace[2pt]}}
        \AtBeginEnvironment{tabulary}{\small}
        \AtBeginEnvironment{longtable}{\small}
        \counterwithin*{equation}{chapter}
        \renewcommand{\theequation}{\arabic{equation}}
